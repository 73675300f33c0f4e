"""What a head does on one input, as numbers from 0 to 1."""

import torch
from torch import Tensor

from heedful.inspection.tokens import Line

MEASURES = {  # titles and meanings, for the page
    "previous": ("Previous token", "Mean weight on the token before the query"),
    "next": ("Next token", "Mean weight on the token after the query"),
    "same": ("Same token", "Mean weight on the query's own position"),
    "aligned": ("One source token", "Mean of the largest weight on an ordinary token"),
    "diagonal": ("In order", "Mean weight within a token of the diagonal"),
    "distant": ("One distant word", "Mean of the largest weight on a word, not a neighbour"),
    "resting": ("Resting", "Mean weight on control tokens, or else on the first"),
    "spread": ("Spread", "Entropy, as a share of the most that is possible"),
}


def measure(weights: Tensor, masked: Tensor, keys: Line, kind: str) -> dict[str, Tensor]:
    """[heads] for each measure that applies, from weights [heads, queries, keys]."""
    _, rows, columns = weights.shape
    peaks = strongest(weights, keys, kind).mean(1)
    if kind == "cross":
        along = (torch.arange(rows)[:, None] + 0.5) * columns / rows - 0.5
        near = (torch.arange(columns) - along).abs() <= 1
        found = {"aligned": peaks, "diagonal": (weights * near).sum(2).mean(1)}
    else:
        offsets = {"previous": -1, "next": 1, "same": 0}
        found = {
            name: weights.diagonal(offset, 1, 2).mean(1).nan_to_num()
            for name, offset in offsets.items()
            if not (kind == "decoder" and name == "next")
        }
        found["distant"] = peaks
    found["resting"] = weights[:, :, _resting(keys)].sum(2).mean(1)
    entropy = torch.special.entr(weights.clamp(min=0)).sum((1, 2))
    most = (~is_hidden(masked)).sum(2).clamp(min=1).log().sum(1)
    return found | {"spread": torch.where(most > 0, entropy / most, 0)}


def strongest(weights: Tensor, keys: Line, kind: str) -> Tensor:
    """Each query's largest weight on a source token, or on a distant word: [heads, queries]."""
    counted = ~_controls(keys)
    if kind != "cross":  # heads also rest on punctuation
        wordy = torch.tensor([any(map(str.isalnum, label)) for label in keys.labels])
        places = torch.arange(len(wordy))
        counted = wordy & ~_resting(keys) & ((places[:, None] - places).abs() > 1)
    return (weights * counted).amax(2)


def is_hidden(masked: Tensor) -> Tensor:
    return masked <= torch.finfo(masked.dtype).min / 2


def _controls(line: Line) -> Tensor:
    return torch.tensor([token.control for token in line.tokens])


def _resting(keys: Line) -> Tensor:
    """Where heads put the weight that they have no use for."""
    controls = _controls(keys)
    return controls if controls.any() else torch.arange(len(controls)) == 0
