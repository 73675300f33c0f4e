"""Reading more tokens than a model's context holds, in windows that overlap."""

from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Window:
    """The tokens `read` together. Each token is `owned` by the window that sees it best."""

    read: slice
    owned: slice


def windows(count: int, size: int) -> list[Window]:
    """The fewest evenly spaced windows of `size` tokens that overlap by at least a quarter."""
    if count <= size:
        return [Window(slice(0, count), slice(0, count))]
    stride = size - size // 4
    return spread(count, size, 1 + -(-(count - size) // stride))


def spread(count: int, size: int, number: int) -> list[Window]:
    """`number` windows from the first token to the last."""
    size = min(size, count)
    starts = [(count - size) * index // max(1, number - 1) for index in range(number)]
    borders = [0, *((left + size + right) // 2 for left, right in pairwise(starts)), count]
    return [
        Window(slice(start, start + size), slice(*owned))
        for start, owned in zip(starts, pairwise(borders), strict=True)
    ]


def paired_windows(first: int, second: int, room: int) -> list[tuple[Window, Window]]:
    """Windows over two texts that share `room` tokens. The shorter stays whole if it needs at most
    half; otherwise the two advance together."""
    first_size = min(first, max(room // 2, room - second))
    texts = (first, max(1, first_size)), (second, max(1, room - first_size))
    number = max(len(windows(*text)) for text in texts)
    return list(zip(*(spread(*text, number) for text in texts), strict=True))
