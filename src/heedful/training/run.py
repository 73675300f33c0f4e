"""A run in progress: its model, optimiser and data, one update, and saving and restoring it all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from heedful.checkpoints import saved
from heedful.checkpoints.files import reading
from heedful.checkpoints.model import Model, load
from heedful.evaluation.records import Record
from heedful.text.batches import batches
from heedful.training import adapters
from heedful.training.corpus import Corpus
from heedful.training.distil import Student
from heedful.training.features import with_features
from heedful.training.folder import RunFolder
from heedful.training.initial import first_model
from heedful.training.learner import Learner, outputs_of
from heedful.training.objectives import objective_of
from heedful.training.optimizers import Optimizer
from heedful.training.team import Team, overwrite, whole
from heedful.training.vectors import save_vectors, start_embeddings

_PART = 2**26  # tokens × width × layers in one forward pass on the CPU, which bounds its memory


@dataclass
class Position:
    """The order of the data and all randomness follow from the step, so they need no saving."""

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    averaged: int = 0  # the checkpoints in `Run.average`


class Run:
    def __init__(self, folder: RunFolder, team: Team, base: Model | None = None) -> None:
        """`base` is the plan's base, if it is loaded already."""
        self.folder, self.team = folder, team
        self.plan = plan = saved.read_versioned(folder.plan)
        description, resuming = saved.read_description(folder.path), folder.state.exists()
        if base is None and plan.get("base") and ("teacher" in plan or not resuming):
            base = load(plan["base"], device="cpu")
        self.model = first_model(folder.path, description, plan, base)
        if "vectors" in plan and not resuming:
            start_embeddings(self.model, Path(plan["vectors"]))
        self.objective = objective_of(self.model, plan)
        if base and "teacher" in plan:
            self.learner: Learner = Student(self.model.module, plan, base.module.to(team.device))
        else:
            self.learner = self.objective.learner(Corpus(folder.tokens / "train"), base)
        self.shared = team.share(self.learner, bool(plan.get("shard")))
        self.optimizer = Optimizer(self.learner, plan)
        self.position = Position()
        self.average: dict[str, Tensor] = {}
        if resuming:
            self._restore()
        self.corpus, self.valid = (self._open(name) for name in ("train", "valid"))
        self.steps_per_epoch = math.ceil(len(self.corpus) / plan["batch_size"])
        self._order: tuple[int, Any] = (-1, None)

    def next_records(self) -> list[Record]:
        """This process's share of the next batch. Batches differ in size by at most one."""
        epoch, place = divmod(self.position.step, self.steps_per_epoch)
        seed, count = self.plan["seed"], len(self.corpus)
        if self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([seed, epoch]).permutation(count)
        start, end = (count * n // self.steps_per_epoch for n in (place, place + 1))
        own = self._order[1][start:end][self.team.rank :: self.team.size].tolist()
        return [self.objective.draw(self.corpus, index, (seed, epoch, index)) for index in own]

    def gradients(self, records: Sequence[Record]) -> tuple[float, float]:
        """Fill in the gradient of the whole batch's mean loss, and return that loss and its norm.

        Each part's summed loss is divided by the count over all parts and processes, so that how a
        batch is divided makes no difference.
        """
        team = self.team
        self.learner.train().zero_grad()
        torch.manual_seed(hash((self.plan["seed"], self.position.step, team.rank)))
        *totals, tokens = team.add_up(
            [*self.learner.counts(records), sum(map(Record.size, records))]
        )
        shares = torch.tensor([1 / max(1, total) for total in totals], device=team.device)
        number = max(self.plan["accumulate"], math.ceil(tokens / team.size / self._part_tokens))
        loss = torch.zeros((), device=team.device)
        for index in range(number):
            part = records[index::number]
            with team.accumulating(self.shared, index + 1 < number):
                # A process with nothing to do still has to take part, with a weight of zero.
                losses = self.shared(part or [self.objective.draw(self.corpus, 0, None)])
                share = losses @ shares * bool(part)
                (share * team.size).backward()
            loss += share.detach()
        trained = [p for p in self.learner.parameters() if p.grad is not None]
        gradients: Any = [p.grad for p in trained]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        if (length := float(whole(norm))) > 1:
            torch.nn.utils.clip_grads_with_norm_(trained, 1.0, norm, foreach=True)
        self.position.tokens += int(tokens)
        return team.add_up([float(loss)])[0], length

    @torch.no_grad()
    def validation_losses(self) -> tuple[dict[str, float], list[Tensor]]:
        """And the scores that a head for labels gave on the way, batch by batch."""
        self.learner.eval()
        sums, totals = torch.zeros(2, dtype=torch.float64), np.zeros(2)
        head = self.model.module.head
        with torch.inference_mode(not self.plan.get("shard")), outputs_of([head]) as scores:
            for part in self._parts(self.valid):
                sums = sums + self.learner(part).cpu()
                totals += self.learner.counts(part)
        each = zip(self.learner.names, sums, totals, strict=True)
        return {name: float(x / n) for name, x, n in each if n}, scores[head]

    def save_model(self, notes: dict[str, Any]) -> None:
        weights = adapters.plain_weights(self.model.module)
        if self.team.leads:
            if not self.objective.stacks:  # first, so that after a crash both are written again
                save_vectors(self.model, weights["embedding.weight"], self.folder.vectors)
            saved.write_tensors(self.folder.weights, weights, notes)

    def save_state(self) -> None:
        tensors = {name: whole(x) for name, x in self._state().items()}
        tensors |= {f"average.{name}": x for name, x in self.average.items()}
        if self.team.leads:
            own = {
                name: x.clone() if name.startswith("momentum.") else x
                for name, x in tensors.items()
            }
            saved.write_tensors(self.folder.state, own, {"position": asdict(self.position)})

    def _state(self) -> dict[str, Tensor]:
        return {
            f"weights.{k}": x for k, x in self.learner.named_parameters()
        } | self.optimizer.state

    def _restore(self) -> None:
        with reading(self.folder.state):
            tensors = safetensors.torch.load_file(self.folder.state)
            for name, tensor in self._state().items():
                overwrite(tensor, tensors.pop(name))
            self.average = {name.removeprefix("average."): x.clone() for name, x in tensors.items()}
            self.position = Position(**saved.read_notes(self.folder.state)["position"])

    @property
    def _part_tokens(self) -> int:
        config = self.model.config
        budget = _PART // 4 if self.team.device.type == "cpu" else _PART
        return max(
            512, budget // (config.width * max(1, config.encoder_layers, config.decoder_layers))
        )

    def _parts(self, corpus: Corpus) -> Iterator[list[Record]]:
        records = (self.objective.draw(corpus, index, None) for index in range(len(corpus)))
        return batches(records, Record.size, min(4096, self._part_tokens))

    def _open(self, name: str) -> Corpus:
        corpus = Corpus(self.folder.tokens / name)
        if not self.plan.get("freeze"):
            return corpus
        return with_features(corpus.path, self._parts(corpus), self.model.module, self.team)
