"""What the model would predict after each layer: its own head, on earlier hidden states."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from heedful.inspection.numbers import Json, pack, pack_whole
from heedful.inspection.recording import layer_of
from heedful.inspection.tokens import is_spaced, name_of
from heedful.tasks.classify import problem

if TYPE_CHECKING:
    from heedful.inspection.trace import Trace

_BEST = 5
_UNCHANGED = " The last column is the output with nothing silenced or replaced."
_GUIDES = {
    "generate": "The likeliest next token, after each token on the left.",
    "fill": "The likeliest token at each position. Put [MASK] in the text to make the model guess.",
    "classify": "The likeliest label, from the one token that the classifier reads.",
    "tag": "The likeliest tag for each token.",
    "answer": "The likeliest first and last token of the answer.",
}


@torch.inference_mode()
def describe_predictions(trace: "Trace") -> Json | None:
    model, lines = trace.model, trace.inputs.lines
    if (task := model.config.task) is None:
        return None
    stack = "decoder" if model.config.decoder_layers else "encoder"
    labels = rows = lines[stack].labels
    if task == "classify":
        rows = [labels[model.config.summary_row]]
    elif task == "answer":
        rows = ["Start", "End"]
    following = torch.tensor(trace.inputs.following, dtype=torch.long)
    best, fits = {}, {}
    for name, logits in _stages(trace, stack):
        chances = _chances(trace, logits)
        best[name] = chances.topk(min(_BEST, chances.shape[1]))
        fits[name] = _fit(chances, following) if len(following) else None
    used = torch.cat([following, *(found.indices.flatten() for found in best.values())]).unique()
    if model.config.predicts_tokens:
        tokenizer = model.target_tokenizer
        names = [" " * is_spaced(tokenizer, i) + name_of(tokenizer, i) for i in used.tolist()]
    else:
        names = [(labels if task == "answer" else model.config.labels)[i] for i in used.tolist()]
    places, after = torch.searchsorted(used, following).tolist(), trace.output_tokens or labels[1:]
    return {
        "title": "Predictions, layer by layer",
        "unit": "Score" if task == "classify" and problem(model) == "regression" else "Probability",
        "guide": _GUIDES[task] + (_UNCHANGED if "Unchanged" in best else ""),
        "rows": [{"label": label} for label in rows],
        "expected": [{"choice": place, "label": after[row]} for row, place in enumerate(places)],
        "names": names,
        "stages": [
            {
                "name": name,
                "choices": pack_whole(torch.searchsorted(used, found.indices)),
                "chances": pack(found.values, 2).json,
                "fit": fits[name],
            }
            for name, found in best.items()
        ],
    }


def _fit(chances: Tensor, following: Tensor) -> Json:
    """The probability of each token that does follow, and its rank from 1."""
    chances = chances[: len(following)]
    own = chances.gather(1, following[:, None])
    return {"chances": pack(own, 2).json, "ranks": pack_whole((chances > own).sum(1, True) + 1)}


def verdict(trace: "Trace") -> str:
    """A classifier's likeliest label, with its probability or score."""
    if trace.model.config.task != "classify" or trace.logits is None:
        return ""
    value, index = _chances(trace, trace.logits)[0].max(0)
    return f"{trace.model.config.labels[index]}: {value:.2f}"


def _stages(trace: "Trace", stack: str) -> Iterator[tuple[str, Tensor]]:
    """Logits by the name of their column."""
    model, config = trace.model, trace.model.config
    last = (config.decoder_layers or config.encoder_layers) - 1
    # A predecessor's head reads more than its layers' states, so only its output can be shown.
    if norm := getattr(model.module.get_submodule(stack), "final_norm", None):
        for name, states in trace.activations.items():
            layer = layer_of(name)
            early = name == f"{stack}.input" or (
                name == f"{stack}.{layer}.hidden" and layer != last
            )
            if early:
                logits = model.module.head(norm(trace.for_model(states)))
                yield "Input" if layer is None else f"Layer {layer}", logits.float().cpu()
    assert trace.logits is not None
    yield "Output", trace.logits
    if trace.unchanged_logits is not None:
        yield "Unchanged", trace.unchanged_logits


def _chances(trace: "Trace", logits: Tensor) -> Tensor:
    config = trace.model.config
    if config.task == "answer":
        return logits.T.softmax(1)
    if config.task != "classify":
        return logits.softmax(1)
    logits, kind = logits[[config.summary_row]], problem(trace.model)
    if kind == "regression":
        return logits
    return logits.sigmoid() if kind == "multi_label_classification" else logits.softmax(1)
