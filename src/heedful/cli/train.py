"""The commands that make models."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

import heedful
from heedful.cli.columns import Table
from heedful.cli.results import as_json
from heedful.cli.streams import show
from heedful.training.choices import Choices

_CHOICES, _TABLE = Choices(), Table()
_GROUP = Group("Choices (the recipe makes those that are left out)", sort_key=2)
_TASKS = Literal["translate", "lm", "mlm", "classify", "tag", "answer", "demo"]
_PRETEXTS = Literal[
    "sentence-order", "gap-sentences", "permutation", "neighbours", "cbow", "skip-gram"
]


def train(
    task: Literal[_TASKS, _PRETEXTS],
    /,
    *files: Path,
    out: Path,
    valid: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    to: str | None = None,
    source: Annotated[str | None, Parameter(name=["--from", "--source"])] = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    tensorboard: bool = False,
    quiet: Annotated[bool, Parameter(alias="-q")] = False,
    json: bool = False,
    table: Table = _TABLE,
    choices: Annotated[Choices, Parameter(name="*", group=_GROUP, negative=None)] = _CHOICES,
) -> None:
    """Train a model from nothing, or fine-tune one.

    For example:
      heedful train demo --out dates
      heedful train translate train.en train.de --minutes 5 --out en-de
      heedful train classify reviews.csv --out mood \\
        --base distilbert/distilbert-base-uncased
      heedful train classify reviews.csv --teacher mood --out small-mood
      heedful train classify photos --base google/vit-base-patch16-224 --out pets
      heedful train skip-gram corpus.txt --out words

    Parameters
    ----------
    task
        What to learn. demo is a small task that needs no files.
    files
        The training data. For pictures, a folder with a folder for each class.
    out
        The folder for the model.
    valid
        The validation data. Without it, some of the training data is set aside.
    to
        A translator's target language, if the files' names do not end in it.
    source
        And its source language.
    resume
        Go on with the run in --out.
    overwrite
        Replace the model in --out.
    device
        auto, cpu, cuda or any other PyTorch device.
    threads
        By default one for each core.
    tensorboard
        Also record the metrics for TensorBoard.
    quiet
        Show nothing while training.
    json
        Print the result as one JSON object.
    """
    result = heedful.train(
        task,
        *files,
        out=out,
        valid=valid or (),
        to=to,
        source=source,
        resume=resume,
        overwrite=overwrite,
        device=device,
        threads=threads,
        tensorboard=tensorboard,
        quiet=quiet,
        **table.keywords(),
        **choices.given(),
    )
    if json:
        show(as_json(result))


def export(model: Path, /, *, out: Path) -> None:
    """Write a fine-tuned model as a folder that transformers loads.

    For example:
      heedful export mood --out mood-hf

    Parameters
    ----------
    model
        The folder that train wrote.
    out
        A new folder.
    """
    heedful.export(model, out=out)
