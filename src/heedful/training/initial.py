"""The model that a run begins with: its weights, and which of them are trained in what form."""

import re
from pathlib import Path

import torch
from torch import nn

from heedful.baselines import build
from heedful.checkpoints.model import Model, from_description
from heedful.checkpoints.saved import Description, with_weights
from heedful.model import Config, Linear, Transformer
from heedful.training import adapters
from heedful.training.recipes import Plan
from heedful.training.student import inherited

_BLOCK = re.compile(r"^(en|de)coder\.blocks\.\d+\.")


def first_model(folder: Path, description: Description, plan: Plan, base: Model | None) -> Model:
    torch.manual_seed(plan["seed"])
    config = description.config
    module = _from_base(config, plan, base) if base else _from_nothing(config)
    if plan.get("lora"):
        adapters.add_low_rank(module, plan["lora_rank"])
    if plan.get("freeze"):
        adapters.train_only_head(module)
    if "label_spread" in plan:
        output = module.get_submodule("head.output")
        assert isinstance(output, Linear)
        scale = plan["label_mean"], plan["label_spread"]
        module.set_submodule("head.output", adapters.Rescaled(output, *scale))
    return from_description(str(folder), folder, description, module)


def _from_nothing(config: Config) -> Transformer:
    module = build(config)
    if config.pre_norm and config.residual:  # each block starts as the identity
        for name, parameter in module.named_parameters():
            if name.endswith(("attention.output.weight", "cross.output.weight", "contract.weight")):
                nn.init.zeros_(parameter)
    return module


def _from_base(config: Config, plan: Plan, base: Model) -> Transformer:
    """The base's weights, but for the part of its head that does not fit."""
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
