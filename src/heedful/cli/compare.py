"""The command that trains several variants and reports on them."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

import heedful
from heedful.cli.aligned import aligned
from heedful.cli.columns import Table
from heedful.cli.results import as_json
from heedful.cli.streams import show
from heedful.errors import HeedfulError, listing
from heedful.training.choices import Choices

_CHOICES, _TABLE = Choices(), Table()
_GROUP = Group("The budget, and choices for all variants", sort_key=2)
_Files = Annotated[list[Path] | None, Parameter(consume_multiple=True)]


def compare(
    task: Literal["translate", "lm", "mlm", "classify", "tag", "answer"],
    /,
    *files: Path,
    out: Path,
    variants: Annotated[
        list[str] | None, Parameter(name=["--variant", "--variants"], consume_multiple=True)
    ] = None,
    valid: _Files = None,
    test: _Files = None,
    to: str | None = None,
    source: Annotated[str | None, Parameter(name=["--from", "--source"])] = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    quiet: Annotated[bool, Parameter(alias="-q")] = False,
    json: bool = False,
    table: Table = _TABLE,
    choices: Annotated[Choices, Parameter(name="*", group=_GROUP, negative=None)] = _CHOICES,
) -> None:
    """Train several variants under an equal budget, and write a report.

    For example:
      heedful compare translate train.en train.de --minutes 2 --out four
      heedful compare lm input.txt --steps 500 --out parts \\
        --variant default heads=1 positions=none

    A variant is default, an architecture, or choices such as
    'conv score=dot window=4'. heads=1,4 makes two. A name and a colon may
    come first.

    Parameters
    ----------
    task
        What to learn.
    files
        The training data.
    out
        The folder for the report and the models.
    variants
        What to compare. For translate, the four architectures unless given.
    valid
        The validation data. Without it, some of the training data is set aside.
    test
        The data for the final scores. Without it, they are on the validation data.
    to
        A translator's target language, if the files' names do not end in it.
    source
        And its source language.
    resume
        Go on with the comparison in --out. Variants may be added, and --test changed.
    overwrite
        Replace the comparison in --out.
    device
        auto, cpu, cuda or any other PyTorch device.
    threads
        By default one for each core.
    quiet
        Show nothing while training.
    json
        Print the results as one JSON object.
    """
    found = heedful.compare(
        task,
        *files,
        out=out,
        variants=variants or (),
        valid=valid or (),
        test=test or (),
        to=to,
        source=source,
        resume=resume,
        overwrite=overwrite,
        device=device,
        threads=threads,
        quiet=quiet,
        **table.keywords(),
        **choices.given(),
    )
    show(as_json(found) if json else "\n".join(aligned(found.table())))
    if failed := [outcome.name for outcome in found.outcomes if outcome.error]:
        raise HeedfulError(f"These variants failed: {listing(failed)}. {found.report} says why.")
