"""The likeliest tokens, or words of several tokens, for each [MASK] in a text."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn.functional import pad

from heedful import limits
from heedful.checkpoints.model import Model
from heedful.defaults import MODELS
from heedful.errors import HeedfulError, require_count
from heedful.model import Cache, Packed
from heedful.model.packing import Order, counting
from heedful.tasks.job import Job, ModelOrName, require_task, resolve, strings
from heedful.tasks.reading import View, hidden_states, read, views
from heedful.text.tokenizer import UNKNOWN, Input, Tokenizer

_SENTINEL = "<extra_id_{}>"  # T5 numbers its gaps, and its decoder writes them out in turn
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
GAP = -1  # stands for a mask among token ids
_LONGEST_WORD = 16  # tokens; the work grows with the square
_BEAM = 8  # beginnings of words that are followed up


@dataclass(frozen=True)
class Candidate:
    text: str
    token_id: int  # its first token
    score: float  # the probability, given as many masks as it has tokens
    token_ids: tuple[int, ...]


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
    max_tokens: int = 1,
    batch_size: int | None = None,
) -> Iterator[Filling]:
    """Fill the masks of each text. [MASK] works for every model, as does its own spelling.

    With `max_tokens` above 1, words that the vocabulary spells in pieces are candidates too.
    """
    require_count("top_k", top_k)
    require_count("max_tokens", max_tokens)
    limits.require_within("max_tokens", max_tokens, _LONGEST_WORD)
    loaded = resolve(model, MODELS["fill"])
    tokenizer, mask = loaded.tokenizer, loaded.tokenizer.mask
    numbered = _SENTINEL.format(0) in tokenizer.controls
    if not (loaded.config.encoder_layers and loaded.config.predicts_tokens):
        require_task(loaded, "fill")
    if "pretext" in loaded.settings and loaded.config.decoder_layers:
        raise HeedfulError(
            f"{loaded.name} has learnt to write sentences, not to fill in words. "
            "For that, train on mlm or permutation."
        )
    maskless = mask is None or mask >= loaded.config.vocabulary
    if maskless and not (numbered or has_query_stream(loaded)):
        raise HeedfulError(f"{loaded.name} has no mask token. Choose another model.")
    if max_tokens > 1 and loaded.config.decoder_layers:
        raise HeedfulError(
            f"{loaded.name} is an encoder-decoder, whose masks do not stand for a number of "
            "tokens, so max_tokens cannot act. Choose an encoder, such as BERT."
        )
    wordless = _wordless(tokenizer, loaded.config.outputs)

    def plan(number: int, text: str) -> tuple[list[str], list[View]]:
        pieces, ids = find_gaps(tokenizer, text)
        if len(pieces) == 1 and text.strip():
            raise HeedfulError(f"Item {number} has no [MASK] to fill: {text!r:.60}")
        room = loaded.config.context - (max_tokens - 1)
        parts = views(loaded, [ids], max(1, room))
        return pieces, [view for view in parts if _gaps(view)]

    def compute(batch: list[View]) -> list[Tensor]:
        """For each view, [gaps, candidates, 1 + max_tokens]: a probability and its tokens."""
        if numbered:
            logits = [_sentinel_scores(loaded, view, wordless) for view in batch]
        else:
            logits = list(gap_scores(loaded, [view.input for view in batch], [*map(_gaps, batch)]))
        results = []
        for view, scores in zip(batch, logits, strict=True):
            probabilities = scores.softmax(-1)
            probabilities[:, wordless] = -1
            values, tokens = probabilities.topk(min(top_k, scores.shape[1] - len(wordless)))
            table = torch.stack([values.double(), tokens.double()], dim=-1)
            for length in range(2, max_tokens + 1):
                words = [_words(loaded, view.input, row, length) for row in _gaps(view)]
                table = torch.cat([pad(table, (0, 1), value=GAP), torch.stack(words)], dim=1)
            results.append(table)
        return results

    planned = (plan(number, text) for number, text in enumerate(strings(texts), 1))
    for pieces, found in read(loaded, planned, compute, batch_size):
        rows = (row for table in found for row in table.tolist())
        candidates = tuple(_candidates(tokenizer, row)[:top_k] for row in rows)
        best = [*(options[0].text.removeprefix("##") for options in candidates), ""]
        yield Filling("".join(a + b for a, b in zip(pieces, best, strict=True)), candidates)


def find_gaps(tokenizer: Tokenizer, text: str) -> tuple[list[str], list[int]]:
    """The pieces of text around the masks, and the text's tokens with GAP for each mask."""
    own = "[MASK]" if tokenizer.mask is None else tokenizer.token(tokenizer.mask) or ""
    pieces = re.split(rf"\[MASK\]|{re.escape(own)}", text)
    ids = [i for piece in pieces[:-1] for i in (*tokenizer.encode(piece.rstrip(" ")), GAP)]
    return pieces, ids + tokenizer.encode(pieces[-1])


def _candidates(tokenizer: Tokenizer, rows: list[list[float]]) -> tuple[Candidate, ...]:
    """Best first. Pieces are passed over if they spell a word that is offered already."""
    found: list[Candidate] = []
    for score, *tokens in sorted(rows, key=lambda row: -row[0]):
        ids = tuple(int(token) for token in tokens if token != GAP)
        text = tokenizer.decode(ids).strip()
        if len(ids) == 1 or (score > 0 and all(text != other.text for other in found)):
            found.append(Candidate(text, ids[0], score, ids))
    return tuple(found)


@functools.lru_cache(maxsize=1)
def _wordless(tokenizer: Tokenizer, outputs: int) -> list[int]:
    """Control tokens, bare spaces, and the rows that only pad a vocabulary to a round size."""
    return [index for index in range(outputs) if tokenizer.decode([index]).strip() in ("", UNKNOWN)]


def _gaps(view: View) -> list[int]:
    owned = view.rows(view.windows[0].owned)
    return [row for row in range(owned.start, owned.stop) if view.input.ids[row] == GAP]


def gap_scores(model: Model, inputs: list[Input], rows: list[list[int]]) -> tuple[Tensor, ...]:
    """The head's scores at some of each input's gaps."""
    if has_query_stream(model):
        states = _query_stream(model, inputs)
    else:
        mask = model.tokenizer.mask or 0
        masked = [replace(x, ids=[mask if i == GAP else i for i in x.ids]) for x in inputs]
        states = hidden_states(model, masked)
    chosen = [state[some] for state, some in zip(states, rows, strict=True)]
    return model.module.head(torch.cat(chosen)).float().cpu().split([*map(len, rows)])


def _query_stream(model: Model, inputs: list[Input]) -> list[Tensor]:
    tokens = Packed.of([x.ids for x in inputs], [x.segments for x in inputs], model.device)
    return list(tokens.split(model.module.encode(gaps_as_queries(model, tokens))))


def has_query_stream(model: Model) -> bool:
    """Whether it was trained on permutations, in which no token ever sees a gap."""
    pretext = model.settings.get("pretext", {}).get("task")
    return model.config.positions == "xl" or pretext == "permutation"


def gaps_as_queries(model: Model, tokens: Packed) -> Packed:
    """Each gap becomes a query that sees all the words and no gap."""
    gaps = tokens.ids == GAP
    asking = gaps.cpu().numpy()
    order = Order(counting(tokens.lengths), ranks=asking.astype(np.int64), asking=asking)
    return replace(tokens, ids=tokens.ids.masked_fill(gaps, model.tokenizer.mask or 0), order=order)


def _words(model: Model, text: Input, row: int, length: int) -> Tensor:
    """Beam search for a word of `length` tokens: the gap is widened, and filled from the left."""
    begins, continues = _word_pieces(model.tokenizer, model.config.outputs)
    segments = text.segments[:row] + [text.segments[row]] * length + text.segments[row + 1 :]
    scores, words = torch.ones(1), torch.full((1, length), GAP)
    for place in range(length):
        tried = [text.ids[:row] + word + text.ids[row + 1 :] for word in words.tolist()]
        inputs = [replace(text, ids=ids, segments=segments) for ids in tried]
        logits = torch.cat(gap_scores(model, inputs, [[row + place]] * len(inputs)))
        joint = scores[:, None] * logits.softmax(-1) * (continues if place else begins)
        scores, best = joint.flatten().topk(min(_BEAM, joint.numel()))
        words = words[best // logits.shape[1]]
        words[:, place] = best % logits.shape[1]
    return torch.cat([scores[:, None].double(), words.double()], dim=1)


@functools.lru_cache(maxsize=1)
def _word_pieces(tokenizer: Tokenizer, outputs: int) -> tuple[Tensor, Tensor]:
    """For each token, whether it can begin a word and whether it can continue one."""
    before = tokenizer.encode("a")
    start = len(tokenizer.decode(before))
    alone = (tokenizer.decode([index]).strip() for index in range(outputs))
    behind = (tokenizer.decode([*before, index])[start:] for index in range(outputs))
    begins, continues = ([bool(_WORD.fullmatch(t)) for t in texts] for texts in (alone, behind))
    return torch.tensor(begins), torch.tensor(continues)


def _sentinel_scores(model: Model, view: View, wordless: list[int]) -> Tensor:
    """Each gap's first token, given the best token for the gaps before it."""
    rows = [row for row, token in enumerate(view.input.ids) if token == GAP]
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
