"""The processes that `torchrun` starts. Without it, a team of one."""

import datetime
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from heedful import kernels
from heedful.checkpoints.model import choose_device
from heedful.kernels.team import cpu_quota
from heedful.model import Block


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The first process prepares the data, and writes every file."""
        return self.rank == 0

    def add_up(self, numbers: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(numbers)
        totals = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        distributed.all_reduce(totals)
        return totals.tolist()

    def wait(self) -> None:
        self.add_up([0])

    def share(self, learner: nn.Module, shard: bool) -> nn.Module:
        """The module to call, whose gradients are averaged over the team."""
        if shard:
            from torch.distributed.device_mesh import init_device_mesh
            from torch.distributed.fsdp import fully_shard

            mesh = init_device_mesh(self.device.type, (self.size,))
            for block in [module for module in learner.modules() if isinstance(module, Block)]:
                fully_shard(block, mesh=mesh)
            fully_shard(learner, mesh=mesh, reshard_after_forward=True)
            return learner
        learner.to(self.device)
        return learner if self.size == 1 else nn.parallel.DistributedDataParallel(learner)

    def accumulating(self, shared: Any, more_to_come: bool) -> AbstractContextManager[Any]:
        return shared.no_sync() if more_to_come and hasattr(shared, "no_sync") else nullcontext()


@contextmanager
def join(device: str, threads: int | None) -> Iterator[Team]:
    place, size = choose_device(device, "float32"), int(os.environ.get("WORLD_SIZE", 1))
    if size == 1:
        kernels.use_threads(threads)
        yield Team(place)
        return
    kernels.use_threads(
        threads or max(1, cpu_quota() // int(os.environ.get("LOCAL_WORLD_SIZE", size)))
    )
    if place.type == "cuda":
        place = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(place)
    patience = datetime.timedelta(days=1)  # the others wait while the first tokenises the corpus
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo", timeout=patience)
    try:
        yield Team(place, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()


def local(tensor: Any) -> Tensor:
    """This process's part of a tensor that may be sharded."""
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def whole(tensor: Any) -> Tensor:
    """All of a tensor that may be sharded, on the CPU. Every process must ask for it."""
    return (tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor).detach().cpu()


@torch.no_grad()
def overwrite(tensor: Any, contents: Tensor) -> None:
    if hasattr(tensor, "device_mesh"):
        from torch.distributed.tensor import distribute_tensor

        contents = distribute_tensor(contents, tensor.device_mesh, tensor.placements)
    tensor.copy_(contents)
