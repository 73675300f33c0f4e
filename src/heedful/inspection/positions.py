"""What the page shows of a stack's way to tell positions apart."""

import torch
from torch import Tensor, nn

from heedful.inspection.numbers import SHORT, Json, pack
from heedful.model import Config, sinusoids

_REACH = 512  # positions that the curve of similarity is taken over
_GUIDES = {
    "learned": "This model learned a vector for each position, and adds it to the token's.",
    "sinusoidal": "Sines (left half) and cosines (right half) of the position, from fast to slow, "
    "are added to each token's vector.",
    "rotary": "Nothing is added to the tokens. Each pair of features of a query or key turns by "
    "an angle that grows with its position. These are the sines and cosines of those angles.",
    "xl": "Nothing is added to the tokens. Each score gets a term from these sines and cosines, "
    "taken of the distance between query and key.",
    "relative": "This model has no position vectors. Each head learned a number for each distance, "
    "which every layer adds to its scores.",
    "none": "This model is given no positions. Any sense of order comes from how it reads.",
}


@torch.inference_mode()
def describe_positions(stack: nn.Module, config: Config, name: str, tokens: int) -> Json:
    way = config.positions
    title = f"{'XLNet' if way == 'xl' else way.capitalize()} positions · {name.capitalize()}"
    found = {"title": "No positions" if way == "none" else title, "guide": _GUIDES[way]}
    if config.patch_size:
        found["guide"] += " The patches are numbered row by row, and it is told no more than that."
    if way == "none":
        return found
    if way == "relative":
        bias = stack.get_submodule("relative")().float().cpu()
        limit = bias.shape[1] // 2
        shown = bias[:, : limit + 1] if name == "decoder" else bias  # the rest is masked
        return found | {"bias": pack(shown, 3).json, "nearest": -limit}
    vectors = _vectors(stack, config, min(config.context, _REACH))
    unit = nn.functional.normalize(vectors, dim=1)
    alike = unit @ unit.T
    curve = torch.stack([alike.diagonal(d).mean() for d in range(max(1, len(alike) // 2))])
    count = len(vectors) if config.patch_size else SHORT if tokens <= SHORT else 2 * SHORT
    return found | {
        "vectors": pack(vectors[:count], 1).json,
        "similarity": pack(alike[:count, :count], 2).json,
        "byDistance": pack(curve[None], 3).json,
    }


def _vectors(stack: nn.Module, config: Config, count: int) -> Tensor:
    if config.positions == "learned":
        table = stack.get_parameter("positions.weight")
        return table[config.position_offset :][:count].float().cpu()
    if config.positions == "rotary":
        return sinusoids(torch.arange(count), config.head_size, config.rotary_base)
    return sinusoids(torch.arange(count), config.width)
