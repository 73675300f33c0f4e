"""A trace's numbers, small enough for a page, and how far from the truth that leaves them.

Weights grow with the square of the length, so a long text's page holds the queries and keys, and
the browser redoes the scores and the softmax (static/numbers.js). Here the same is done with the
same rounded numbers and compared with the trace. What it does not reproduce is stored after all.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.inspection.measures import is_hidden

# The printable characters that need no escape in JSON and cannot end a script: 6.5 bits in each.
ALPHABET = "".join(chr(code) for code in range(32, 127) if chr(code) not in '"&<\\')
SHORT = 64  # tokens. Up to here, scores take no more room than the queries they come from.
_BASE, _CODES = len(ALPHABET), np.frombuffer(ALPHABET.encode(), np.uint8)
_THUMBNAIL = 32

Json = dict[str, Any]


class Rounded(NamedTuple):
    json: Json
    values: Tensor  # as the browser reads them


def pack(matrix: Tensor, digits: int, by_column: bool = False, top: int | None = None) -> Rounded:
    """Round each number to `digits` characters, between the matrix's bounds or its column's."""
    matrix = matrix.double()
    if by_column:
        bounds, (low, high) = pack(torch.stack(matrix.aminmax(dim=0)), 2)
    else:
        least, most = (float(x) for x in matrix.aminmax()) if top is None else (0, top)
        bounds = [_short(least, math.floor), _short(most, math.ceil)]  # type: ignore[assignment]
        low, high = torch.tensor(bounds, dtype=torch.float64)
        digits = digits if least < most else 0
    step = (high - low) / (_BASE**digits - 1 or 1)
    codes = ((matrix - low) / step).nan_to_num().round().clamp(0, _BASE**digits - 1)
    values, places = low + codes * step, _BASE ** np.arange(digits - 1, -1, -1, dtype=np.int32)
    text = _CODES[codes.int().numpy()[..., None] // places % _BASE].tobytes().decode()
    json = {"shape": list(matrix.shape), "digits": digits, "bounds": bounds, "text": text}
    return Rounded(json | {"error": _error(values, matrix)}, values)


def pack_whole(numbers: Tensor) -> Json:
    """Whole numbers from 0, exactly."""
    digits = next(digits for digits in range(1, 5) if numbers.max() < _BASE**digits)
    return pack(numbers, digits, top=_BASE**digits - 1).json


def pack_attention(seen: dict[str, Tensor], scale: float | None, decimals: int) -> Json:
    """One layer, from its activations by their last names. `scale` is None for other scores.

    A weight is kept to `decimals`, or in a short text to four.
    """
    long = max(seen["weights"].shape[1:]) > SHORT
    digits = {"queries": 2, "keys": 2, "values": 1 if long else 2}
    queries, keys, values = (
        [pack(x, digits[name], by_column=len(x) > SHORT) for x in seen[name]] for name in digits
    )
    heads, tolerance = [], 0.49 * 10.0 ** -(decimals if long else 4)
    for head, own in enumerate(queries):
        shared = head * len(keys) // len(queries)
        truth = {name: seen[name][head] for name in ("scores", "masked", "weights", "mixed")}
        scores = own.values @ keys[shared].values.T * scale if long and scale else None
        heads.append({"queries": own.json, **_head(truth, scores, values[shared], tolerance)})
        if long:
            heads[-1]["thumbnail"] = _thumbnail(truth["weights"])
    return {"keys": [x.json for x in keys], "values": [x.json for x in values], "heads": heads}


def _head(
    truth: dict[str, Tensor], scores: Tensor | None, values: Rounded, tolerance: float
) -> Json:
    stored: Json = {}
    largest = float(truth["scores"].abs().max())
    if scores is None or _error(scores, truth["scores"]) > 0.01 * largest:
        stored["scores"], scores = pack(truth["scores"], 2 if tolerance > 1e-4 else 3)
    masked = scores
    for name, part in _added(truth["scores"], truth["masked"]):
        stored[name] = part.json
        masked = (
            masked.masked_fill(part.values > 0.5, -math.inf)
            if name == "mask"
            else masked + part.values
        )

    weights = masked.softmax(1)
    wrong = (~((weights - truth["weights"]).abs() <= tolerance)).nonzero()
    if len(wrong) > weights.numel() // 8:  # as for a head that was silenced
        stored["weights"], weights = pack(truth["weights"], 3)
    elif len(wrong):
        right = truth["weights"][*wrong.T].double().round(decimals=5)
        weights[*wrong.T] = right
        stored["corrections"] = [
            [*at, x] for at, x in zip(wrong.tolist(), right.tolist(), strict=True)
        ]

    mixed = weights @ values.values
    if _error(mixed, truth["mixed"]) > 0.05 * float(values.values.abs().max()):
        stored["mixed"], mixed = pack(truth["mixed"], 2)
    shown = ~is_hidden(truth["masked"])
    errors = {
        "scores": _error(scores, truth["scores"]),
        "masked": _error(masked.where(shown, 0), truth["masked"].where(shown, 0)),
        "weights": _error(weights, truth["weights"]),
        "mixed": _error(mixed, truth["mixed"]),
    }
    return {"stored": stored, "errors": errors}


def _thumbnail(weights: Tensor) -> Json:
    """Ready-made, since redoing every head of a long text would take the browser seconds."""
    size = [min(_THUMBNAIL, side) for side in weights.shape]
    small = torch.nn.functional.adaptive_max_pool2d(weights[None], size)[0]
    return pack(small.clamp(min=0).sqrt(), 1).json


def _added(scores: Tensor, masked: Tensor) -> Iterator[tuple[str, Rounded]]:
    """The bias and the mask, if there are any."""
    hidden = is_hidden(masked)
    bias = (masked - scores).masked_fill(hidden, 0)
    if bias.any():
        yield "bias", _by_distance(bias, 3)
    if hidden.any():
        yield "mask", _by_distance(hidden.float(), 1)


def _by_distance(matrix: Tensor, digits: int) -> Rounded:
    """One number for each diagonal, if that says it all."""
    rows, columns = matrix.shape
    edge = pack(torch.cat([matrix[1:, 0].flip(0), matrix[0]])[None], digits)
    values = edge.values[0, torch.arange(columns) - torch.arange(rows)[:, None] + rows - 1]
    if _error(values, matrix) > 1e-3:
        return pack(matrix, digits)
    return Rounded(edge.json | {"byDistance": True}, values)


def _error(values: Tensor, truth: Tensor) -> float:
    return _short(float((values - truth).nan_to_num(0, 1e30, 1e30).abs().max()), math.ceil, 2)


def _short(value: float, direction: Any, figures: int = 6) -> float:
    """With few significant figures, so that it takes little room as text."""
    if not value:
        return 0
    exponent = math.floor(math.log10(abs(value))) - figures + 1
    return float(f"{direction(value / 10.0**exponent)}e{exponent}")
