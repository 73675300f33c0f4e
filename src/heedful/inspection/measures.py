"""What a head does on one input, as numbers from 0 to 1."""

import torch
from torch import Tensor

from heedful.inspection.tokens import Line

MEASURES = {  # titles and meanings, in the order of the page
    "previous": ("Previous token", "Mean weight on the token before the query"),
    "next": ("Next token", "Mean weight on the token after the query"),
    "same": ("Same token", "Mean weight on the query's own position"),
    "aligned": ("One source token", "Mean of the largest weight on an ordinary token"),
    "diagonal": ("In order", "Mean weight within a token of the diagonal"),
    "copy": ("Copying", "Mean weight on source tokens spelt like the written one"),
    "distant": ("One distant word", "Mean of the largest weight on a word 3 or more away"),
    "reach": ("Reach", "Mean distance looked across, as a share of the diagonal"),
    "spread": ("Spread", "Entropy, as a share of the most that is possible"),
    "resting": ("Resting", "Mean weight on control tokens, or else on the first"),
    "repeat": ("Repeated token", "Mean weight on the query's other occurrences"),
    "induction": ("Induction", "Mean weight on what followed the query before"),
}


def measure(
    weights: Tensor, masked: Tensor, queries: Line, keys: Line, kind: str
) -> dict[str, Tensor]:
    """[heads] for each measure that applies, from weights [heads, queries, keys]."""
    found = {
        name: weights.flatten(1) @ pattern.flatten().float() / pattern.any(1).sum()
        for name, pattern in _patterns(queries, keys, kind).items()
        if pattern.any()
    }
    if keys.side:
        found["reach"] = _reach(weights, keys.side)
    else:
        found["aligned" if kind == "cross" else "distant"] = strongest(weights, keys, kind).mean(1)
    entropy = torch.special.entr(weights.clamp(min=0)).sum((1, 2))
    most = (~is_hidden(masked)).sum(2).clamp(min=1).log().sum(1)
    found["spread"] = torch.where(most > 0, entropy / most, 0)
    return {name: found[name] for name in MEASURES if name in found}


def strongest(weights: Tensor, keys: Line, kind: str) -> Tensor:
    """Each query's largest weight on a source token, or on a distant word: [heads, queries]."""
    counted = ~_controls(keys)
    if kind != "cross":
        words, wordy = torch.tensor([token.word for token in keys.tokens]), _wordy(keys)
        counted = wordy[:, None] & wordy & ~_resting(keys) & ((words[:, None] - words).abs() > 2)
    return (weights * counted).amax(2)


def is_hidden(masked: Tensor) -> Tensor:
    return masked <= torch.finfo(masked.dtype).min / 2


def _patterns(queries: Line, keys: Line, kind: str) -> dict[str, Tensor]:
    """The cells [queries, keys] in which each kind of head puts its weight."""
    rows, columns = torch.arange(len(queries.tokens))[:, None], torch.arange(len(keys.tokens))
    numbers = {label.casefold(): n for n, label in enumerate(queries.labels + keys.labels)}
    ours, theirs = (
        torch.tensor([numbers[label.casefold()] for label in line.labels])
        for line in (queries, keys)
    )
    alike = (ours[:, None] == theirs) & ~_controls(keys)
    found = {"resting": _resting(keys).expand_as(alike)}
    if kind == "cross":
        along = (rows + 0.5) * len(columns) / len(rows) - 0.5
        return found | {"diagonal": (columns - along).abs() <= 1, "copy": alike}
    found |= {"previous": columns == rows - 1, "same": columns == rows}
    if kind == "encoder":
        return found | {"next": columns == rows + 1, "repeat": alike & (columns != rows)}
    earlier = alike & (columns < rows)
    return found | {"repeat": earlier, "induction": earlier.roll(1, dims=1)}


def _reach(weights: Tensor, side: int) -> Tensor:
    """Between patches, as in Dosovitskiy et al. 2021. The class token has no place."""
    places = torch.cartesian_prod(*[torch.linspace(0, 0.5**0.5, side)] * 2)
    return (weights[:, 1:, 1:] * torch.cdist(places, places)).sum(2).mean(1)


def _controls(line: Line) -> Tensor:
    return torch.tensor([token.control for token in line.tokens])


def _wordy(line: Line) -> Tensor:
    """Heads also rest on punctuation."""
    return torch.tensor([any(map(str.isalnum, label)) for label in line.labels]) & ~_controls(line)


def _resting(keys: Line) -> Tensor:
    """Where heads put the weight that they have no use for."""
    controls = _controls(keys)
    return controls if controls.any() else torch.arange(len(controls)) == 0
