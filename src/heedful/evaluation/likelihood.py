"""Loss and perplexity: of a text, of its masked tokens, and of targets given their sources."""

import random
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.errors import HeedfulError
from heedful.evaluation.metrics import Report, likelihood
from heedful.evaluation.puzzles import MASKED, mask_token
from heedful.tasks.fill import GAP, gap_scores
from heedful.tasks.languages import Direction
from heedful.tasks.reading import View, read, views
from heedful.tasks.score import score

_NOTHING = "There is too little text to evaluate. Is the file empty?"


def text_loss(
    model: Model, lines: Iterable[str], *, stride: int | None = None, batch_size: int | None = None
) -> Report:
    """The lines are read as one text, so that each has those before it as context."""
    result = score("\n".join(lines), model=model, stride=stride, batch_size=batch_size)
    if not result.logprobs:
        raise HeedfulError(_NOTHING)
    return likelihood(result.logprobs)


def target_loss(
    model: Model, pairs: Sequence[tuple[str, str]], way: Direction, *, batch_size: int | None = None
) -> Report:
    """With teacher forcing. Pairs that do not fit the context are counted as `too_long`."""
    if way.marker:
        return {}  # `score` takes text, and no text stands for a language's control token

    def fits(pair: tuple[str, str]) -> bool:
        sides = zip((model.tokenizer, model.target_tokenizer), pair, strict=True)
        return all(len(t.wrap(t.encode(text)).ids) <= model.config.context for t, text in sides)

    prefix = way.settings.get("prefix") or ""
    fitting = list(filter(fits, ((prefix + source, target) for source, target in pairs)))
    results = score.each(fitting, model=model, batch_size=batch_size)
    logprobs = [value for result in results for value in result.logprobs]
    report = likelihood(logprobs) if logprobs else {}
    return report | ({"too_long": len(pairs) - len(fitting)} if len(fitting) < len(pairs) else {})


def masked_loss(model: Model, lines: Iterable[str], *, batch_size: int | None = None) -> Report:
    """Each line with 15% of its tokens masked, and the same ones on every run."""
    chance = random.Random(0)
    mask_token(model)
    hidden: dict[int, dict[int, int]] = {}  # for each view in flight, the tokens of its masked rows

    def plan() -> Iterator[tuple[None, list[View]]]:
        for ids in filter(None, map(model.tokenizer.encode, filter(str.strip, lines))):
            parts = views(model, [ids])
            for view in parts:
                owned = range(len(view.input.ids))[view.rows(view.windows[0].owned)]
                rows = chance.sample(owned, min(len(owned), max(1, round(MASKED * len(owned)))))
                hidden[id(view)] = {row: view.input.ids[row] for row in rows}
                for row in rows:
                    view.input.ids[row] = GAP
            yield None, parts

    def compute(batch: list[View]) -> list[Tensor]:
        logits = gap_scores(model, [v.input for v in batch], [list(hidden[id(v)]) for v in batch])
        results = []
        for view, scores in zip(batch, logits, strict=True):
            wanted = torch.tensor(list(hidden.pop(id(view)).values()), dtype=torch.long)
            logprobs = scores.log_softmax(-1).gather(1, wanted[:, None])[:, 0]
            results.append(torch.stack([logprobs, scores.argmax(-1) == wanted], dim=1))
        return results

    found = [part for _, parts in read(model, plan(), compute, batch_size) for part in parts]
    if not found:
        raise HeedfulError(_NOTHING)
    logprobs, right = torch.cat(found).T
    return likelihood(logprobs.tolist()) | {"accuracy": float(right.mean())}
