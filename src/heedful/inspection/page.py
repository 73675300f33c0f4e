"""One HTML file that holds a trace and the scripts that draw it."""

import base64
import io
import json
import os
from dataclasses import asdict
from importlib import resources
from pathlib import PurePath
from string import Template
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from heedful.defaults import PICTURE_SUFFIXES
from heedful.errors import HeedfulError
from heedful.inspection.measures import MEASURES, strongest
from heedful.inspection.numbers import ALPHABET, SHORT, Json, pack, pack_attention
from heedful.inspection.positions import describe_positions
from heedful.inspection.predictions import describe_predictions, verdict
from heedful.inspection.recording import Site
from heedful.inspection.tokens import Line

if TYPE_CHECKING:
    from heedful.inspection.trace import Trace

_VIEWS = "head passage picture model matrix steps positions predictions ranking"
_SCRIPTS = ("numbers", "state", "png", "draw", *(f"views/{view}" for view in _VIEWS.split()))
_SCRIPTS += ("controls", "main")
_TITLES = {
    "encoder": "Encoder self-attention",
    "decoder": "Decoder self-attention",
    "cross": "Cross-attention",
}
_FIRST_SCREEN = 200  # tokens


def render(trace: "Trace") -> str:
    def read(name: str) -> str:
        return (resources.files("heedful.inspection") / "static" / name).read_text("utf-8")

    # With no "<" left in the data, no token can end the script element or open a comment.
    data = json.dumps(_data(trace), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    script = "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    return Template(read("page.html")).substitute(style=read("page.css"), script=script, data=data)


def require_page_name(path: str | os.PathLike[str]) -> None:
    if os.fspath(path).lower().endswith((*PICTURE_SUFFIXES, ".svg", ".pdf")):
        raise HeedfulError(
            f"The page is HTML, so {path} would not open. End its name in .html. "
            "The page has buttons that save a view as SVG or PNG."
        )


def _data(trace: "Trace") -> Json:
    model, lines = trace.model, trace.inputs.lines
    stacks = {name: model.module.get_submodule(name) for name in _TITLES if name in lines}
    return {
        "alphabet": ALPHABET,
        "heading": _heading(trace),
        "opening": _opening(trace),
        "sequences": {name: _line(line) for name, line in lines.items()},
        "kinds": [_kind(trace, kind) for kind in trace.kinds],
        "positions": {
            name: describe_positions(stack, model.config, name, len(lines[name].tokens))
            for name, stack in stacks.items()
        },
        "predictions": describe_predictions(trace),
        "image": _image(trace),
    }


def _heading(trace: "Trace") -> dict[str, str]:
    model, several = trace.model, len(trace.kinds) > 1
    path = PurePath(model.name)  # a page gets passed on, and need not tell where the model lies
    name = path.name if path.is_absolute() else model.name
    counts = [len(trace.tokens), *[len(trace.output_tokens)] * bool(trace.output_tokens)]
    about = [name, *[model.precision] * (model.precision != "float32")]
    heads = [f"{f'{s.kind} ' * several}layer {s.layer} head {h}" for s, h in trace.silenced]
    changes = {"Silenced": heads, "Replaced": trace.replaced}
    usual = "the same" if trace.unchanged_output == trace.output else trace.unchanged_output
    return {
        "about": " · ".join([*about, f"{' → '.join(map(str, counts))} tokens"]),
        "text": trace.inputs.text[:400],
        "written": (trace.output or verdict(trace))[:400],
        "changes": " ".join(f"{how}: {', '.join(what)}." for how, what in changes.items() if what),
        "unchanged": "" if trace.unchanged_output is None else f"Unchanged: {usual}"[:400],
    }


def _opening(trace: "Trace") -> Json:
    """The head and the query that are likeliest to show something."""
    kind = trace.kinds[-1]
    if trace.inputs.picture:
        return {"layer": trace.sites[-1].layer, "head": -1, "query": 0}
    sites, keys = trace.sites_of(kind), trace.lines(kind)[1]
    peaks = torch.stack([strongest(trace[f"{site.name}.weights"], keys, kind) for site in sites])
    gaps = [index for index, token in enumerate(keys.tokens) if token.gap and kind != "cross"]
    merits = peaks[:, :, gaps[0]] if gaps else peaks.mean(2)
    if kind == "cross":  # many sharp heads lag a token behind, which shows where both spell alike
        for merit, site in zip(merits, sites, strict=True):
            merit += trace.measures(site).get("copy", 0)
    index, head = divmod(int(merits.argmax()), merits.shape[1])
    query = gaps[0] if gaps else int(peaks[index, head, :_FIRST_SCREEN].argmax())
    return {"layer": sites[index].layer, "head": head, "query": -1 if kind == "cross" else query}


def _line(line: Line) -> Json:
    tokens = [{k: v for k, v in asdict(token).items() if v is not False} for token in line.tokens]
    return {"tokens": tokens, "words": line.words}


def _kind(trace: "Trace", kind: str) -> Json:
    layers = [_layer(trace, site) for site in trace.sites_of(kind)]
    return {
        "name": kind,
        "title": _TITLES[kind],
        "queries": "written" if kind == "cross" else kind,
        "keys": "memory" if kind == "cross" else kind,
        "measures": [
            {"name": name, "title": MEASURES[name][0], "meaning": MEASURES[name][1]}
            for name in layers[0]["heads"][0]["measures"]
        ],
        "layers": layers,
    }


def _layer(trace: "Trace", site: Site) -> Json:
    config, start = trace.model.config, f"{site.name}."
    seen = {n.removeprefix(start): x for n, x in trace.activations.items() if n.startswith(start)}
    for name, x in seen.items():
        if not (x.isfinite() | (x.isneginf() & (name == "masked"))).all():
            raise HeedfulError(f"{start}{name} is not finite. To hide keys, replace {start}masked.")
    score = "with distance" if config.positions == "xl" else config.score
    plain = score == "dot" and f"{start}scores" not in trace.replaced
    scale = float(site.module.scale) if plain else None  # type: ignore[arg-type]
    decimals = 2 if trace.model.precision == "bfloat16" else 3  # it rounds each step coarsely
    layer: Json = pack_attention(seen, scale, decimals) | {
        "number": site.layer,
        "scale": scale,
        "score": "replaced" if score == "dot" else score,
        "rotated": config.positions == "rotary" and site.kind != "cross",
    }
    measures = trace.measures(site)
    for number, head in enumerate(layer["heads"]):
        head["measures"] = {name: round(float(x[number]), 4) for name, x in measures.items()}
        head["silenced"] = (site, number) in trace.silenced
    if (output := seen.get("output")) is not None:
        shown = output[:, : 64 if len(output) <= SHORT else 16]
        layer |= {"output": pack(shown, 2).json, "width": output.shape[1]}
        if projection := getattr(site.module, "output", None):
            layer["shares"] = pack(_shares(projection, trace.for_model(seen["mixed"])), 2).json
    return layer


@torch.inference_mode()
def _shares(projection: nn.Module, mixed: Tensor) -> Tensor:
    """The length of what each head adds to the layer's output: [tokens, heads]."""
    mixed = mixed.transpose(0, 1).contiguous()
    bias = projection(torch.zeros_like(mixed[:1]).flatten(1))
    alone = torch.eye(mixed.shape[1])[:, :, None].to(mixed)
    lengths = [(projection((mixed * one).flatten(1)) - bias).norm(dim=1) for one in alone]
    return torch.stack(lengths, dim=1).float().cpu()


def _image(trace: "Trace") -> Json | None:
    if trace.inputs.picture is None:
        return None
    file = io.BytesIO()
    trace.inputs.picture.convert("RGB").save(file, "JPEG", quality=92, comment=b"")
    source = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"source": source, "side": trace.inputs.lines["encoder"].side}
