"""Running the ordinary model once, and keeping what it computes."""

import html
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor

from heedful import limits
from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import atomically
from heedful.defaults import CHAT_MODEL, MODELS, PICTURE_MODEL
from heedful.errors import HeedfulError, listing, require_choice
from heedful.inspection.inputs import Inputs, prepare
from heedful.inspection.measures import measure
from heedful.inspection.page import render, require_page_name
from heedful.inspection.recording import (
    HeadName,
    Recorder,
    Replacement,
    Silencer,
    Site,
    attention_sites,
    choose_layers,
    find_head,
)
from heedful.inspection.tokens import Line
from heedful.model.probe import observing
from heedful.tasks.classify import is_picture
from heedful.tasks.job import ModelOrName, Text, resolve
from heedful.tasks.languages import default_translator
from heedful.tasks.options import Decoding
from heedful.text.images import Picture


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One pass of a model. `trace[name]` is an activation, and `trace.names` lists them.

    A `kind` of attention is "encoder", "decoder" or "cross", and may be left out if the model has
    only one. Layers and heads count from 0.
    """

    model: Model
    inputs: Inputs
    activations: dict[str, Tensor]
    logits: Tensor | None  # [tokens, outputs], if the model has a head
    sites: list[Site]  # the attention layers that were recorded
    silenced: list[tuple[Site, int]] = field(default_factory=list)
    replaced: tuple[str, ...] = ()
    unchanged_logits: Tensor | None = None  # for the same tokens, with nothing silenced or replaced
    unchanged_output: str | None = None  # what the model writes with nothing silenced

    @property
    def tokens(self) -> list[str]:
        """What the model read, or the encoder of an encoder-decoder."""
        return next(iter(self.inputs.lines.values())).labels

    @property
    def output_tokens(self) -> list[str]:
        """For an encoder-decoder, the token that is written at each of the decoder's positions."""
        return self.inputs.lines["written"].labels if self.inputs.source else []

    @property
    def output(self) -> str | None:
        """The target, or the text that the model wrote."""
        return self.inputs.output

    @property
    def names(self) -> list[str]:
        return list(self.activations)

    @property
    def kinds(self) -> list[str]:
        present = {site.kind for site in self.sites}
        return [kind for kind in ("encoder", "decoder", "cross") if kind in present]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.activations:
            raise HeedfulError(f"The trace has no {name!r}. It has {listing(self.names, 4)}.")
        return self.activations[name]

    def __contains__(self, name: str) -> bool:
        return name in self.activations

    def weights(self, kind: str | None = None) -> Tensor:
        """[layers, heads, queries, keys]"""
        return self._stacked("weights", kind)

    def queries(self, kind: str | None = None) -> Tensor:
        """[layers, heads, tokens, head_width], as are the keys and the values."""
        return self._stacked("queries", kind)

    def keys(self, kind: str | None = None) -> Tensor:
        return self._stacked("keys", kind)

    def values(self, kind: str | None = None) -> Tensor:
        return self._stacked("values", kind)

    def hidden(self, stack: str | None = None) -> Tensor:
        """What each layer of the "encoder" or the "decoder" gives: [layers, tokens, width]."""
        names = [name for name in self.names if name.endswith(".hidden")]
        stack = _only("stack", stack, list(dict.fromkeys(name.split(".")[0] for name in names)))
        return torch.stack([self[name] for name in names if name.startswith(stack)])

    def rank(self, by: str, kind: str | None = None) -> list[tuple[int, int, float]]:
        """(layer, head, value) for every head, highest first. `by` is a measure, such as "same"."""
        heads = []
        for site in self.sites_of(kind):
            found = self.measures(site)
            require_choice("The measure", by, found)
            heads += [(site.layer, head, value) for head, value in enumerate(found[by].tolist())]
        return sorted(heads, key=lambda head: -head[2])

    def sites_of(self, kind: str | None) -> list[Site]:
        kind = _only("kind of attention", kind, self.kinds)
        return [site for site in self.sites if site.kind == kind]

    def lines(self, kind: str) -> tuple[Line, Line]:
        """The tokens of the queries, and those of the keys."""
        queries, keys = ("written", "memory") if kind == "cross" else (kind, kind)
        return self.inputs.lines[queries], self.inputs.lines[keys]

    def measures(self, site: Site) -> dict[str, Tensor]:
        weights, masked = self[f"{site.name}.weights"], self[f"{site.name}.masked"]
        return measure(weights, masked, *self.lines(site.kind), site.kind)

    def for_model(self, x: Tensor) -> Tensor:
        """An activation on the model's device and in its precision, to pass to one of its parts."""
        halved = self.model.precision == "bfloat16"
        return x.to(self.model.device, torch.bfloat16 if halved else torch.float32)

    def html(self) -> str:
        """The page, which needs no other file and no network."""
        return render(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page."""
        require_page_name(path)
        page = self.html().encode()
        with atomically(Path(path).expanduser().resolve()) as partial:
            partial.write_bytes(page)

    def _repr_html_(self) -> str:
        """For notebooks. The frame keeps the page and the notebook from reaching each other."""
        return (
            '<iframe title="Attention" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 780px; border: 1px solid #8884; border-radius: 8px" '
            f'srcdoc="{html.escape(self.html())}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Trace of {self.model.name}: {len(self.tokens)} tokens>"

    def _stacked(self, point: str, kind: str | None) -> Tensor:
        return torch.stack([self[f"{site.name}.{point}"] for site in self.sites_of(kind)])


def inspect(
    text: Text | Picture,
    *,
    model: ModelOrName = None,
    target: str | None = None,
    generate: bool = False,
    to: str | None = None,
    source: str | None = None,
    chat: bool = False,
    system: str | None = None,
    control_tokens: bool = False,
    layers: int | Iterable[int] | None = None,
    silence: Iterable[HeadName] = (),
    replace: Mapping[str, Replacement] | None = None,
    **decoding: Unpack[Decoding],
) -> Trace:
    """Record what a model computes for a text, a pair of texts or a picture.

    `target` follows the text, or is what an encoder-decoder is made to write. Without it an
    encoder-decoder writes its own, and so does a decoder with `generate`. `layers` limits what is
    kept. `silence` lists heads, as (layer, head) or (kind, layer, head), whose weights become zero.
    `replace` maps names of activations to tensors, or to functions of the original.
    """
    given = dict(to=to, source=source, chat=chat, system=system, control_tokens=control_tokens)
    options = {k: v for k, v in (given | decoding).items() if v is not None and v is not False}
    if unknown := decoding.keys() - Decoding.__annotations__.keys():
        raise HeedfulError(f"inspect has no option {listing(unknown)}.")
    if not isinstance(replace := {} if replace is None else replace, Mapping):
        raise HeedfulError("replace must map names of activations to tensors or functions.")
    writes = generate or target is not None
    loaded = resolve(model, default_model(text, writes, to, source, chat) if model is None else "")
    if not (every := attention_sites(loaded.module)):
        advice = " The architecture lstm-attention has it." * bool(loaded.config.decoder_layers)
        raise HeedfulError(f"{loaded.name} has no attention, so there is none to inspect.{advice}")
    kept = choose_layers(layers, max(loaded.config.encoder_layers, loaded.config.decoder_layers))
    if not (sites := [site for site in every if site.layer in kept]):
        raise HeedfulError(f"Choose a layer that has attention, such as {every[0].layer}.")
    heads = silence if isinstance(silence, Iterable) and not isinstance(silence, str) else [silence]
    silenced = list(dict.fromkeys(find_head(head, every) for head in heads))
    silencer = Silencer(silenced)
    with observing(silencer) if silenced else nullcontext():
        inputs = prepare(loaded, text, target, generate, options)
    _require_memory(sites, inputs)
    recorder = Recorder(loaded.module, kept, silencer, replace)
    with observing(recorder):
        logits = _run(loaded, inputs)
    unchanged = _run(loaded, inputs) if silenced or replace else None
    again = silenced and inputs.repeatable
    written = prepare(loaded, text, target, generate, options).output if again else None
    changes = silenced, tuple(replace), unchanged, written
    return Trace(loaded, inputs, recorder.finish(), logits, sites, *changes)


def default_model(item: Any, writes: bool, to: str | None, source: str | None, chat: bool) -> str:
    if to or source:
        return default_translator(to, source)
    if chat:
        return CHAT_MODEL
    return PICTURE_MODEL if is_picture(item) else MODELS["generate" if writes else "fill"]


def _run(model: Model, inputs: Inputs) -> Tensor | None:
    with torch.inference_mode():
        logits = model.module(inputs.tokens, inputs.source)
    if logits.isnan().any():
        raise HeedfulError(f"{model.name} computes NaN. Check its weights, and what you replaced.")
    return logits.to("cpu", torch.float32, copy=True) if model.config.task else None


def _require_memory(sites: list[Site], inputs: Inputs) -> None:
    sizes = {name: len(line.tokens) for name, line in inputs.lines.items()}
    cross = sizes.get("written", 0) * sizes.get("memory", 0)
    count = sum(s.heads * (cross if s.kind == "cross" else sizes[s.kind] ** 2) for s in sites)
    advice = "Choose fewer layers, or a shorter passage."
    limits.require_within("The number of attention weights", count, limits.TRACED, advice)


def _only(what: str, given: str | None, choices: list[str]) -> str:
    if given is None and len(choices) == 1:
        return choices[0]
    require_choice(f"The {what}", given, choices)
    return str(given)
