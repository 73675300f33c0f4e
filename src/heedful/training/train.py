"""From users' files to a saved, scored model."""

import ctypes
import os
import platform
import shutil
import tempfile
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from heedful import limits
from heedful.checkpoints import saved
from heedful.checkpoints.model import Model
from heedful.data.examples import Columns, require_use
from heedful.errors import HeedfulError, listing, require_choice
from heedful.training import loop
from heedful.training.choices import WORD_TASKS, Choices, budget_of
from heedful.training.data import Data, File, Files
from heedful.training.demo import demo_choices, write_dates
from heedful.training.folder import RunFolder
from heedful.training.objectives import OBJECTIVES
from heedful.training.prepare import prepare
from heedful.training.report import Report, summary
from heedful.training.resuming import prepare_to_resume
from heedful.training.run import Position, Run
from heedful.training.team import Team, join


@dataclass(frozen=True)
class Trained:
    out: Path  # the folder, for `heedful.load`
    steps: int
    seconds: float
    best_step: int
    metrics: dict[str, float]  # of the model that was kept, on the validation data


def train(
    task: str,
    *files: File,
    out: File,
    valid: Files = (),
    to: str | None = None,
    source: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    tensorboard: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Trained:
    """Train a model and save the best one in the folder `out`.

    The task is translate, lm, mlm, classify, tag or answer; one of the pretexts sentence-order,
    gap-sentences, permutation, neighbours, cbow and skip-gram; or demo, which needs no files. The
    other options are the fields of `Choices` and, for reading the files, of `Columns`.
    """
    require_choice("The task", task, [*OBJECTIVES, "demo"])
    columns, choices = _sort(options)
    if task == "demo" and (files or to or source or columns != Columns()):
        raise HeedfulError("The demo makes its own data.")
    check_running(resume, overwrite, threads)
    folder = RunFolder(Path(out))
    choices.check_values()
    for name, model in (("base", choices.base), ("teacher", choices.teacher)):
        if model and Path(model).resolve() == folder.path.resolve():
            raise HeedfulError(f"--out would replace --{name}. Choose another folder.")
    choices = _find_vectors(task, choices)
    _keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch, join(device, threads) as team:
        if task == "demo":
            task, files = "translate", (Path(scratch, "dates.tsv"),)
            write_dates(Path(files[0]))
            choices = choices if resume else demo_choices(choices)
        data = Data.of(task, files, valid, columns, source, to)
        require_use(task, columns, data.files, data.valid)
        if not resume:
            choices.check_use(task)
        if choices.shard and team.size == 1:
            raise HeedfulError(
                "--shard divides a model between processes. Start them with torchrun."
            )
        try:
            with Report(folder, team.leads, not quiet, tensorboard) as report:
                position = _run(data, choices, folder, team, report, resume, overwrite)
        except OSError as error:
            raise HeedfulError(
                f"Cannot write in {folder.path}: {error.strerror or error}."
            ) from None
    best = saved.read_notes(folder.weights)
    measures = best.get("measures", {})
    report.say(f"The model of step {best['step']} is in {folder.path}: {summary(measures)}")
    return Trained(folder.path, position.step, position.seconds, best["step"], measures)


def check_running(resume: bool, overwrite: bool, threads: int | None) -> None:
    if resume and overwrite:
        raise HeedfulError("Give --resume or --overwrite, not both.")
    limits.require_threads(threads)


def _sort(options: dict[str, Any]) -> tuple[Columns, Choices]:
    reading, choosing = ({field.name for field in fields(kind)} for kind in (Columns, Choices))
    if unknown := options.keys() - reading - choosing:
        raise HeedfulError(f"Training has no option {listing(unknown)}.")
    options |= {key: os.fspath(x) for key, x in options.items() if isinstance(x, os.PathLike)}
    columns, choices = (
        {key: options[key] for key in options.keys() & own} for own in (reading, choosing)
    )
    return Columns(**columns), Choices(**choices)


def _find_vectors(task: str, choices: Choices) -> Choices:
    """Word vectors have no blocks to fine-tune, so they start a new model's embeddings."""
    if choices.base and not choices.vectors and task not in WORD_TASKS:
        folder = Path(choices.base).expanduser()
        if saved.is_saved(folder):
            pretext = saved.read_description(folder).settings.get("pretext", {})
            if pretext.get("task") in WORD_TASKS:
                choices = replace(choices, base=None, vectors=str(folder))
    if choices.vectors and Path(choices.vectors).is_dir():
        return replace(choices, vectors=str(RunFolder(Path(choices.vectors)).vectors))
    return choices


def _run(
    data: Data,
    choices: Choices,
    folder: RunFolder,
    team: Team,
    report: Report,
    resume: bool,
    overwrite: bool,
) -> Position:
    if data.task == "translate" and choices.teacher and not resume:
        report.say("First the teacher translates every training source.")
    if choices.freeze and not resume:
        report.say("First the base reads every example once.")
    examples, base = (
        _prepare(data, choices, folder, team, resume, overwrite) if team.leads else ([], None)
    )
    team.wait()
    run = Run(folder, team, base)
    del base  # the run has copied its weights
    report.say(_introduce(run, len(examples)))
    report.begin(run.position, loop.progress(run))
    loop.fit(run, examples, report)
    return run.position


def _prepare(
    data: Data, choices: Choices, folder: RunFolder, team: Team, resume: bool, overwrite: bool
) -> tuple[list[Any], Model | None]:
    """Returns the validation examples, and the base if it had to be loaded."""
    if not resume:
        vectors = [Path(choices.vectors)] if choices.vectors else []
        folder.require_free(overwrite, [*data.files, *data.valid, *vectors])
    survey, existed = data.survey(), folder.path.exists()
    try:
        if resume:
            base = prepare_to_resume(data, choices, folder, survey)
        else:
            base = prepare(data, choices, folder, team, survey)
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)
        if not existed and folder.path.exists() and not any(folder.path.iterdir()):
            folder.path.rmdir()
    return survey.valid, base


def _introduce(run: Run, validating: int) -> str:
    plan, config = run.plan, run.model.config
    trained = sum(p.numel() for p in run.model.module.parameters() if p.requires_grad)
    layers = " + ".join(str(n) for n in (config.encoder_layers, config.decoder_layers) if n)
    text = (
        f"Training {trained:,} weights ({layers or 0} layers of width {config.width}) on "
        f"{len(run.corpus):,} examples, {plan['batch_size']} at a time, for {budget_of(plan)}."
    )
    if not run.objective.running_text:
        text += f" Validating on {validating:,}."
    if plan["skipped"]:
        text += f" {plan['skipped']:,} are left out: incomplete, too long or beyond the tokenizer."
    return text


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system, so each step would fault its gradients in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 2**30)
