"""The weights that a run begins with."""

import re

import torch
from torch import nn

from heedful.baselines import build
from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import with_weights
from heedful.model import Config, Transformer
from heedful.training.recipes import Plan
from heedful.training.student import inherited

_BLOCK = re.compile(r"^(en|de)coder\.blocks\.\d+\.")


def first_weights(config: Config, plan: Plan, base: Model | None) -> Transformer:
    torch.manual_seed(plan["seed"])
    if base is None:
        module = build(config)
        if config.pre_norm and config.residual:  # each block starts as the identity
            for name, parameter in module.named_parameters():
                if name.endswith(
                    ("attention.output.weight", "cross.output.weight", "contract.weight")
                ):
                    nn.init.zeros_(parameter)
        return module
    with torch.device("meta"):
        module = build(config)
    old = dict(base.module.named_parameters(remove_duplicate=False))
    renamed = {  # a student has only some of the blocks
        f"{side}.blocks.{own}.": f"{side}.blocks.{theirs}."
        for side in ("encoder", "decoder")
        for own, theirs in enumerate(inherited(config, base.config, side))
    }
    numeric = "label_spread" in plan and len(base.config.labels) == 1
    same_labels = numeric or base.config.labels == config.labels
    fresh = "head." if base.config.task != config.task else () if same_labels else "head.output."
    weights = {}
    for name, empty in module.named_parameters():
        if not name.startswith(fresh):
            weights[name] = old[_BLOCK.sub(lambda m: renamed[m[0]], name)].detach().clone()
            if numeric and name.startswith("head.output."):  # in the units that `Rescaled` works in
                weights[name] -= plan["label_mean"] * name.endswith("bias")
                weights[name] /= plan["label_spread"]
        elif empty.dim() == 2:
            weights[name] = 0.02 * torch.randn(empty.shape)
        else:
            weights[name] = torch.full(empty.shape, float(name == "head.norm.weight"))
    return with_weights(module, weights)
