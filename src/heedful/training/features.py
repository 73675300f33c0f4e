"""With a frozen base, the hidden states that the head reads are computed once and kept on disk."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch

from heedful.evaluation.records import Record, states
from heedful.model import Transformer
from heedful.training.corpus import Corpus, bits
from heedful.training.team import Team


def with_features(
    path: Path, parts: Iterable[Sequence[Record]], module: Transformer, team: Team
) -> Corpus:
    """The corpus at `path` with its features. `parts` are its records, in batches."""
    features, done = path.with_name(f"{path.name}-features"), path.with_name(f"{path.name}-done")
    if team.leads and not done.exists():
        Corpus.write(features, _computed(parts, module.eval()))
        done.touch()
    team.wait()
    return Corpus(features)


def _computed(parts: Iterable[Sequence[Record]], module: Transformer) -> Iterator[Record]:
    for part in parts:
        with torch.inference_mode():
            hidden = states(module, part)[0].cpu()
        own = hidden.split([len(record.rows) or len(record.tokens) for record in part])
        for record, rows in zip(part, own, strict=True):
            yield record._replace(features=bits(rows.numpy()))
