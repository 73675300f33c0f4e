"""Running a stream of items in batches, when each item may have any number of parts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Part = TypeVar("Part")
Result = TypeVar("Result")

_WAITING = 4096  # items without parts that may pile up behind an unfinished one


def batches(
    parts: Iterable[Part], size: Callable[[Part], int], tokens: int, most: int | None = None
) -> Iterator[list[Part]]:
    """Consecutive parts, until they number `most` or their sizes reach `tokens`."""
    batch: list[Part] = []
    total = 0
    for part in parts:
        batch.append(part)
        total += size(part)
        if total >= tokens or len(batch) == most:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def regroup(
    items: Iterable[tuple[Item, list[Part]]], run: Callable[[Iterable[Part]], Iterator[Result]]
) -> Iterator[tuple[Item, list[Result]]]:
    """Pass all the parts through `run`, which answers each in order, and pair items with theirs.

    If reading an item fails, those before it are finished first.
    """
    remaining = iter(items)
    waiting: deque[tuple[Item, int]] = deque()
    failures: list[Exception] = []

    def parts() -> Iterator[Part]:
        """Ends at a long run of items with no parts, so that those need not wait or pile up."""
        idle = 0
        try:
            for item, own in remaining:
                waiting.append((item, len(own)))
                yield from own
                idle = 0 if own else idle + 1
                if idle >= _WAITING or (idle and len(waiting) == 1):
                    return
        except Exception as failure:
            failures.append(failure)

    while not failures:
        answers: list[Result] = []
        answered = False
        for answer in run(parts()):
            answers.append(answer)
            while waiting and waiting[0][1] <= len(answers):
                item, count = waiting.popleft()
                yield item, answers[:count]
                answers, answered = answers[count:], True
        if not waiting and not answered:
            break
        while waiting:
            yield waiting.popleft()[0], []
    if failures:
        raise failures[0]
