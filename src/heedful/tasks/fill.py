"""The likeliest tokens for each [MASK] in a text."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.decoding.filters import top_k as best_of
from heedful.defaults import MODELS
from heedful.errors import HeedfulError, require_count
from heedful.model import Cache, Packed
from heedful.tasks.job import Job, ModelOrName, require_task, resolve, strings
from heedful.tasks.reading import View, head_scores, read, views
from heedful.text.tokenizer import UNKNOWN, Tokenizer

_SENTINEL = "<extra_id_{}>"  # T5 numbers its gaps, and its decoder writes them out in turn
_GAP = -1


@dataclass(frozen=True)
class Candidate:
    text: str
    token_id: int
    score: float  # the probability


@dataclass(frozen=True)
class Filling:
    text: str  # with the best candidates in place
    candidates: tuple[tuple[Candidate, ...], ...]  # for each mask, best first


@Job
def fill(
    texts: Iterable[str],
    *,
    model: ModelOrName = None,
    top_k: int = 5,
    batch_size: int | None = None,
) -> Iterator[Filling]:
    """Fill the masks of each text. [MASK] works for every model, as does its own spelling."""
    require_count("top_k", top_k)
    loaded = resolve(model, MODELS["fill"])
    tokenizer, mask = loaded.tokenizer, loaded.tokenizer.mask
    numbered = _SENTINEL.format(0) in tokenizer.controls
    if not (loaded.config.encoder_layers and loaded.config.predicts_tokens):
        require_task(loaded, "fill")
    if not numbered and (mask is None or mask >= loaded.config.vocabulary):
        raise HeedfulError(f"{loaded.name} has no mask token. Choose another model.")
    own = "[MASK]" if mask is None else tokenizer.token(mask) or ""
    masks = re.compile(rf"\[MASK\]|{re.escape(own)}")
    wordless = _wordless(tokenizer, loaded.config.outputs)

    def plan(number: int, text: str) -> tuple[list[str], list[View]]:
        pieces = masks.split(text)
        if len(pieces) == 1 and text.strip():
            raise HeedfulError(f"Item {number} has no [MASK] to fill: {text!r:.60}")
        ids = [i for piece in pieces[:-1] for i in (*tokenizer.encode(piece.rstrip(" ")), _GAP)]
        parts = views(loaded, [ids + tokenizer.encode(pieces[-1])])
        return pieces, [view for view in parts if _gaps(view)]

    def compute(batch: list[View]) -> list[Tensor]:
        if numbered:
            logits = [_sentinel_scores(loaded, view, wordless) for view in batch]
        else:
            gaps = {id(view): _gaps(view) for view in batch}
            for view in batch:
                view.input.ids[:] = [mask if i == _GAP else i for i in view.input.ids]  # type: ignore[misc]
            logits = list(head_scores(loaded, batch, lambda view: gaps[id(view)]))
        results = []
        for scores in logits:
            probabilities = scores.softmax(-1)
            probabilities[:, wordless] = -1
            values, tokens = best_of(probabilities, min(top_k, scores.shape[1] - len(wordless)))
            results.append(torch.stack([values.double(), tokens.double()], dim=-1))
        return results

    planned = (plan(number, text) for number, text in enumerate(strings(texts), 1))
    for pieces, found in read(loaded, planned, compute, batch_size):
        candidates = tuple(
            tuple(Candidate(tokenizer.decode([int(i)]).strip(), int(i), p) for p, i in row)
            for table in found
            for row in table.tolist()
        )
        best = [*(options[0].text.removeprefix("##") for options in candidates), ""]
        yield Filling("".join(a + b for a, b in zip(pieces, best, strict=True)), candidates)


@functools.lru_cache(maxsize=1)
def _wordless(tokenizer: Tokenizer, outputs: int) -> list[int]:
    """Control tokens, bare spaces, and the rows that only pad a vocabulary to a round size."""
    return [index for index in range(outputs) if tokenizer.decode([index]).strip() in ("", UNKNOWN)]


def _gaps(view: View) -> list[int]:
    owned = view.rows(view.windows[0].owned)
    return [row for row in range(owned.start, owned.stop) if view.input.ids[row] == _GAP]


def _sentinel_scores(model: Model, view: View, wordless: list[int]) -> Tensor:
    """Each gap's first token, given the best token for the gaps before it."""
    rows = [row for row, token in enumerate(view.input.ids) if token == _GAP]
    sentinels = [model.tokenizer.controls.get(_SENTINEL.format(n)) for n in range(len(rows))]
    source, target = list(view.input.ids), [model.start]
    for row, sentinel in zip(rows, sentinels, strict=True):
        if sentinel is None:
            raise HeedfulError(f"{model.name} cannot fill {len(rows)} masks so close together.")
        source[row] = sentinel
    scores: dict[int, Tensor] = {}
    cache, new_source = Cache(), Packed.of([source], device=model.device)
    for row in rows:
        tokens = Packed.of([[*target, source[row]]], device=model.device)
        hidden = model.module.decode(tokens, None if scores else new_source, cache)
        scores[row] = model.module.head(hidden[-1:])[0].cpu()
        target = [int(scores[row].index_fill(0, torch.tensor(wordless), -torch.inf).argmax())]
    return torch.stack([scores[row] for row in _gaps(view)])
