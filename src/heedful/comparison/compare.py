"""From users' files and a list of variants to a report."""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from heedful.checkpoints.model import choose_device, load
from heedful.comparison.measure import JUDGES, Exam, measure
from heedful.comparison.record import REPORT, TEST, Record
from heedful.comparison.report import write_report
from heedful.comparison.results import Comparison, Outcome
from heedful.comparison.variants import ARCHITECTURES, Options, Variants, plain, read_variants
from heedful.data.examples import Columns, formats, require_use
from heedful.errors import HeedfulError, require_choice
from heedful.evaluation.parallel import languages_in, require_order
from heedful.training import recipes
from heedful.training.choices import BUDGET, Choices
from heedful.training.data import Data, File, Files, paths
from heedful.training.train import check_running, train

_VALIDATIONS = 5  # the same for all, since minutes count them
_INPUTS = ("base", "teacher", "vectors")


def compare(
    task: str,
    *files: File,
    out: File,
    variants: Variants = (),
    valid: Files = (),
    test: Files = (),
    to: str | None = None,
    source: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
    **options: Any,
) -> Comparison:
    """Train each variant on the same data and budget, and write a report in the folder `out`.

    `variants` are strings such as "heads=1,4", or a dictionary of each one's options by its name;
    for translate, the four architectures unless given. The other options are those of `train`, and
    go to every variant that does not set its own. A variant that fails is reported as that.
    """
    require_choice("The task", task, JUDGES)
    check_running(resume, overwrite, threads)
    choose_device(device, "float32")
    reading = {f.name: options.pop(f.name) for f in fields(Columns) if f.name in options}
    data, testing = Data.of(task, files, valid, Columns(**reading), source, to), paths(test)
    require_use(task, data.columns, data.files, data.valid, testing)
    for name in data.columns.idle(formats(task, data.columns, data.files, data.valid)):
        del reading[name]  # it is for the test files alone
    shared = plain(options)
    named = read_variants(variants or (ARCHITECTURES if task == "translate" else ()))
    _check_choices(task, shared, named)

    asked = zip((data.source, data.to), languages_in(data.files), strict=True)
    require_order(testing, *(given or own for given, own in asked))
    survey = data.survey()
    examples = list(data.read(testing)) if testing else survey.valid
    if not examples:
        raise HeedfulError("The files of --test hold no examples.")
    exam = Exam(task, data.objective, examples)
    terms = {"task": task, "to": to, "source": source, "training data": survey.digest, **shared}
    record = Record(Path(out), terms | {TEST: exam.digest if testing else None})
    running: Options = dict(device=device, threads=threads, quiet=quiet)
    try:
        if resume:
            record.resume()
        else:
            models = [Path(x[k]) for x in (shared, *named.values()) for k in _INPUTS if k in x]
            record.begin(overwrite, [*data.files, *data.valid, *testing, *models])
        for name, own in named.items():
            record.enter(name, own)
        waiting = {
            name: shared | own for name, own in named.items() if not record.outcomes[name].scored
        }
        if waiting and "minutes" in shared:
            _warm_up(list(waiting.values()), running)
            record.gflops = record.gflops or _gflops(shared, device)
        record.save()
        for name, choices in waiting.items():
            _say(f"\nVariant {[*named].index(name) + 1} of {len(named)}: {name}", quiet)
            record.outcomes[name] = _try(record, name, data, exam, choices | reading | running)
            record.save()
        found = Comparison(
            report=record.folder / REPORT,
            task=task,
            shared=shared,
            tested=bool(testing),
            examples=exam.size,
            groups={name: len(places) for name, places in exam.groups.items()},
            unit=exam.unit,
            outcomes=[record.outcomes[name] for name in named],
        )
        if not found.finished:
            first = found.outcomes[0]
            raise HeedfulError(f"Every variant failed. {first.name}: {first.error}")
        write_report(found)
    except OSError as error:
        raise HeedfulError(f"Cannot write in {out}: {error.strerror or error}.") from None
    _say(f"\nThe report is {found.report}", quiet)
    return found


def _check_choices(task: str, shared: Options, named: dict[str, Options]) -> None:
    """Before any time is spent on the first variant."""
    if not shared.keys() & BUDGET:
        raise HeedfulError("Give each variant's budget: --minutes, --steps or --epochs.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise HeedfulError("compare runs in one process. Start it without torchrun.")
    Choices(**shared).check_values()
    for name, own in named.items():
        try:
            choices = Choices(**shared | own)
            choices.check_values()
            choices.check_use(task)
        except HeedfulError as error:
            raise HeedfulError(f"In the variant {name}: {error}") from None


def _try(record: Record, name: str, data: Data, exam: Exam, options: Options) -> Outcome:
    """Train a variant, or go on with it, and measure it."""
    outcome, usual = record.outcomes[name], dict[str, Any](validations=_VALIDATIONS)
    if record.gflops and not options.keys() & {"base", "teacher"}:
        usual["gflops"] = record.gflops
    run = record.run(outcome)
    usual |= dict(valid=data.valid, to=data.to, source=data.source, resume=run.plan.exists())
    try:
        if not outcome.trained:
            train(data.task, *data.files, out=run.path, **usual | options)
        model = load(run.path, device=options["device"], threads=options["threads"])
        return measure(outcome, model, run, exam)
    except HeedfulError as error:
        _say(f"{name} failed: {error}", options["quiet"])
        return Outcome(name, outcome.options, outcome.folder, str(error))


def _warm_up(variants: Sequence[Options], running: Options) -> None:
    """Or some variants would spend their minutes on compiling kernels and importing metrics."""
    with tempfile.TemporaryDirectory() as scratch:
        pairs, out = Path(scratch, "pairs.tsv"), Path(scratch, "model")
        pairs.write_text("".join(f"a {n}\tb {n}\n" for n in range(20)), "utf-8")
        usual: Options = running | dict(steps=1, header=False, overwrite=True, quiet=True)
        for architecture, score in {(x.get("architecture"), x.get("score")) for x in variants}:
            train("translate", pairs, out=out, architecture=architecture, score=score, **usual)


def _gflops(shared: Options, device: str) -> float:
    place = choose_device(device, "float32")
    precision = shared.get("precision") or recipes.precision_for(place)
    return recipes.measure_speed(place, precision, 1).flops / 1e9


def _say(text: str, quiet: bool) -> None:
    if not quiet:
        print(text, file=sys.stderr, flush=True)
