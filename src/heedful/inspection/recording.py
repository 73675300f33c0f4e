"""The observers that record activations under stable names, silence heads and replace values.

A recorded tensor has no batch axis, and its tokens are always on the axis before the last.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral

import torch
from torch import Tensor, nn

from heedful.errors import HeedfulError, listing

Replacement = Tensor | Callable[[Tensor], Tensor]
HeadName = str | tuple[int, int] | tuple[str, int, int]
_SQUARES = ("scores", "masked", "weights")  # [heads, queries, keys]
_BY_HEAD = ("queries", "keys", "values", "mixed")  # [heads, tokens, head_width]


@dataclass(frozen=True)
class Site:
    """One attention layer."""

    kind: str  # "encoder", "decoder" or "cross"
    layer: int
    name: str  # how the names of its activations begin
    module: nn.Module

    @property
    def heads(self) -> int:
        return self.module.shape[0]  # type: ignore[index, return-value]


def module_names(model: nn.Module) -> dict[nn.Module, str]:
    return {module: name.replace(".blocks.", ".") for name, module in model.named_modules()}


def attention_sites(model: nn.Module) -> list[Site]:
    return [
        Site("cross" if match[3] == "cross" else match[1], int(match[2]), name, module)
        for module, name in module_names(model).items()
        if (match := re.fullmatch(r"(encoder|decoder)\.(\d+)\.(attention|cross)", name))
    ]


def layer_of(name: str) -> int | None:
    part = name.split(".")[1]
    return int(part) if part.isdigit() else None


def choose_layers(layers: int | Iterable[int] | None, depth: int) -> set[int]:
    if layers is None:
        return set(range(depth))
    chosen = list(layers) if isinstance(layers, Iterable) else [layers]
    for layer in chosen:
        if not isinstance(layer, Integral) or not -depth <= int(layer) < depth:
            raise HeedfulError(f"There is no layer {layer!r}. They run from 0 to {depth - 1}.")
    return {int(layer) % depth for layer in chosen}


def find_head(head: HeadName, sites: list[Site]) -> tuple[Site, int]:
    """From (layer, head) or (kind, layer, head), or the same with dots between."""
    kinds = list(dict.fromkeys(site.kind for site in sites))
    spelled = ".".join(map(str, head)) if isinstance(head, tuple | list) else str(head)
    match = re.fullmatch(r"(?:([a-z]+)\.)?([0-9]{1,9})\.([0-9]{1,9})", spelled)
    if not match or (match[1] or (kinds[0] if len(kinds) == 1 else None)) not in kinds:
        kind = f"its kind ({', '.join(kinds)}), " if len(kinds) > 1 else ""
        example = f"{kinds[-1]}.0.1" if kind else "0.1"
        raise HeedfulError(
            f"Name a head by {kind}its layer and its number, as in {example}, not {head!r}."
        )
    own = [site for site in sites if site.kind == (match[1] or kinds[0])]
    for site in own:
        if site.layer == int(match[2]) and int(match[3]) < site.heads:
            return site, int(match[3])
    raise HeedfulError(
        f"There is no head {spelled}. Layers run from 0 to {own[-1].layer}, "
        f"and heads from 0 to {own[-1].heads - 1}."
    )


class Silencer:
    """Sets the weights of some heads to zero, in any batch and with any cache."""

    def __init__(self, heads: Iterable[tuple[Site, int]]) -> None:
        self.heads: dict[nn.Module, list[int]] = {}
        for site, head in heads:
            self.heads.setdefault(site.module, []).append(head)

    def __call__(self, module: nn.Module, point: str, x: Tensor) -> Tensor:
        if point != "weights" or module not in self.heads:
            return x
        return x.index_fill(1, torch.tensor(self.heads[module], device=x.device), 0)


class Recorder:
    """Watches one sequence. A recurrent decoder shows its tokens one by one; they are joined."""

    def __init__(
        self,
        model: nn.Module,
        layers: set[int],
        silencer: Silencer,
        replacements: Mapping[str, Replacement],
    ) -> None:
        self.names, self.layers = module_names(model), {None, *layers}
        self.silencer, self.replacements = silencer, replacements
        self.parts: dict[str, list[Tensor]] = {}
        self.seen: dict[str, int] = {}  # the tokens that have passed each point

    def __call__(self, module: nn.Module, point: str, x: Tensor) -> Tensor:
        name, x = f"{self.names[module]}.{point}", self.silencer(module, point, x)
        shown = x[0] if point in _SQUARES else x.transpose(0, 1) if point in _BY_HEAD else x
        first = self.seen.get(name, 0)
        self.seen[name] = first + shown.shape[-2]
        if name in self.replacements:
            x = x.clone(memory_format=torch.contiguous_format)
            shown = x[0] if point in _SQUARES else x.transpose(0, 1) if point in _BY_HEAD else x
            shown.copy_(self._replacement(name, shown, first))
        if layer_of(name) in self.layers:
            self.parts.setdefault(name, []).append(shown)
        return x

    def _replacement(self, name: str, x: Tensor, first: int) -> Tensor:
        given = self.replacements[name]
        new = given(x.to(torch.float32, copy=True)) if callable(given) else given
        if not isinstance(new, Tensor):
            raise HeedfulError(
                f"Replace {name} by a tensor, or by a function that returns one, "
                f"not by {type(new).__name__}."
            )
        own = new if callable(given) or new.dim() < 2 else new[..., first : self.seen[name], :]
        if own.shape != x.shape:
            raise HeedfulError(f"{name} has the shape {list(x.shape)}, not {list(new.shape)}.")
        return own

    def finish(self) -> dict[str, Tensor]:
        """The activations, as float32 tensors on the CPU, in the order they were computed."""
        for name, given in self.replacements.items():
            if name not in self.seen:
                alike = [
                    seen for seen in self.seen if seen.split(".")[-1] == str(name).split(".")[-1]
                ]
                raise HeedfulError(
                    f"There is no activation {name!r}. There are {listing(alike or self.seen, 4)}."
                )
            if isinstance(given, Tensor) and given.shape[-2] != self.seen[name]:
                raise HeedfulError(f"{name} has {self.seen[name]} tokens, not {given.shape[-2]}.")
        names = list(self.parts)
        return {name: torch.cat(self.parts.pop(name), dim=-2).float().cpu() for name in names}
