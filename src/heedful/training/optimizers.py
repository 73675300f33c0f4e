"""AdamW, and Muon for the blocks' matrices. Their state is plain tensors, by parameter name."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from heedful.training.team import local

_MOMENTUM = 0.9


def orthogonalise(x: Tensor) -> Tensor:
    """Push the singular values of each matrix [n, rows, columns] to 1 (Jordan et al. 2024)."""
    if x.shape[-2] > x.shape[-1]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(4):  # Newton-Schulz
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Optimizer:
    def __init__(self, module: nn.Module, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.state: dict[str, Tensor] = {}
        # Done together: in AdamW those that decay and those that do not, in Muon those of a shape.
        self._adam: dict[bool, list[tuple[Tensor, ...]]] = defaultdict(list)
        self._muon: list[tuple[list[Tensor], Tensor]] = []
        by_shape: dict[torch.Size, dict[str, Tensor]] = defaultdict(dict)
        for name, parameter in module.named_parameters():
            if not parameter.requires_grad:
                continue
            if plan["optimizer"] == "muon" and ".blocks." in name and parameter.dim() == 2:
                by_shape[parameter.shape][name] = parameter
                continue
            moments = {f"{kind}.{name}": torch.zeros_like(parameter) for kind in ("mean", "square")}
            self.state |= moments
            self._adam[parameter.dim() == 2].append((parameter, *moments.values()))
        for group in by_shape.values():
            momenta = torch.stack([torch.zeros_like(parameter) for parameter in group.values()])
            self.state |= {f"momentum.{name}": m for name, m in zip(group, momenta, strict=True)}
            self._muon.append((list(group.values()), momenta))

    @torch.no_grad()
    def update(self, step: int, factor: float) -> None:
        """Make update number `step`, from 1, at `factor` times the plan's rates."""
        plan = self.plan
        for decays, group in self._adam.items():
            parameters, means, squares = (
                [local(x) for x in column] for column in zip(*group, strict=True)
            )
            adamw(
                parameters,
                [local(parameter.grad) for parameter, _, _ in group],
                means,
                squares,
                [],
                list(parameters[0].new_full((len(group),), step - 1)),
                fused=parameters[0].device.type in ("cpu", "cuda"),
                amsgrad=False,
                beta1=0.9,
                beta2=0.999 if plan.get("base") else 0.98,
                lr=factor * plan["learning_rate"],
                weight_decay=plan["weight_decay"] if decays else 0.0,
                eps=1e-9,
                maximize=False,
            )
        dtype = torch.bfloat16 if plan["precision"] == "mixed" else torch.float32
        for matrices, momenta in self._muon:
            gradients = torch.stack([local(matrix.grad) for matrix in matrices])
            momenta.lerp_(gradients, 1 - _MOMENTUM)
            ahead = gradients.lerp_(momenta, _MOMENTUM)  # Nesterov's momentum
            steps = orthogonalise(ahead.to(dtype))
            rate, tall = factor * plan["muon_rate"], max(1, momenta.shape[1] / momenta.shape[2])
            for matrix, change in zip(matrices, steps.contiguous(), strict=True):
                matrix.mul_(1 - rate * plan["weight_decay"]).sub_(change, alpha=rate * tall**0.5)
