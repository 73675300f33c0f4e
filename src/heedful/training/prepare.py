"""Everything before the first step: read the data, learn a tokenizer, tokenise and plan."""

from dataclasses import replace

from heedful.checkpoints import saved
from heedful.checkpoints.model import Model, load
from heedful.checkpoints.tokenizers import load_tokenizers
from heedful.errors import HeedfulError, require_choice
from heedful.model import PRESETS
from heedful.training import predecessors, recipes
from heedful.training.choices import WORD_TASKS, Choices
from heedful.training.corpus import Corpus
from heedful.training.data import Data
from heedful.training.description import describe_fresh, describe_tuned, with_shape
from heedful.training.folder import RunFolder
from heedful.training.labels import choose_labels
from heedful.training.objectives import OBJECTIVES
from heedful.training.recipes import Plan, Size
from heedful.training.student import describe_student
from heedful.training.survey import Survey
from heedful.training.team import Team
from heedful.training.tokenise import copy_tokenizer, new_tokenizer, tokenise
from heedful.training.translator import describe_translator


def prepare(
    data: Data, choices: Choices, folder: RunFolder, team: Team, survey: Survey
) -> Model | None:
    """Nothing that the folder holds is touched until all this has succeeded. Returns the base."""
    objective, staged = data.objective, RunFolder(folder.clear_staging())
    plan: Plan = _first_plan(data.task, choices, team) | {"data": survey.digest}
    place = str(team.device) if choices.teacher else "cpu"  # a teacher runs; a base is only copied
    base = load(plan["base"], device=place) if "base" in plan else None
    labels, numeric = choose_labels(survey, objective, base)
    plan |= numeric
    if numeric and choices.label_smoothing:
        raise HeedfulError("--label-smoothing cannot act on scores.")
    if objective.reads_pictures and (choices.context or not base):
        raise HeedfulError(
            "--context cannot act on pictures."
            if base
            else "Pictures need a --base, such as google/vit-base-patch16-224. Text comes in files."
        )
    if base:
        kind = copy_tokenizer(base, staged.path)
        description = describe_tuned(objective, plan, labels, base, kind, choices.context)
        if choices.teacher:
            description = describe_student(description, base, plan)
    else:
        count = new_tokenizer(objective, survey, plan, staged.path)
        tokenizer, _ = load_tokenizers(staged.path, "")
        description = describe_fresh(objective, plan, labels, tokenizer, count)
    if data.task == "translate":
        description = describe_translator(
            description, survey, data.files, data.valid, data.source, data.to
        )
    plan["skipped"] = tokenise(survey, description, plan, staged, base)
    size, longest = _measure(staged, len(objective.stacks) or 1, plan["next_sentence"])
    plan |= _recipe(data.task, choices, size, base, team, plan["precision"])
    if not base:
        if not (choices.context or choices.preset or objective.running_text):
            # It would read lengths that it has never seen badly; windows serve better.
            plan["context"] = max(longest, 256 if data.task == "translate" else 64)
        description = replace(description, config=with_shape(description.config, plan))
    if choices.muon_rate and plan["optimizer"] != "muon":
        raise HeedfulError("--muon-rate cannot act without --optimizer muon.")
    if description.settings.get("whole_texts"):
        limits = {"max_new_tokens": 2 * longest, "min_length": 0}
        description = replace(description, generation=description.generation | limits)
    saved.write_description(staged.path, description)
    saved.write_versioned(staged.plan, plan)
    folder.install()
    return base


def _recipe(
    task: str, choices: Choices, size: Size, base: Model | None, team: Team, precision: str
) -> Plan:
    if task in WORD_TASKS:
        return recipes.word_vectors(choices, size)
    if base:
        return recipes.fine_tuning(choices, size, base.config, "model_type" in base.settings)
    speed = recipes.Speed()
    if choices.minutes:
        speed = recipes.measure_speed(team.device, precision, team.size, choices.gflops)
    recipe = recipes if choices.architecture in (None, "transformer") else predecessors
    return recipe.from_nothing(task, choices, size, speed)


def _first_plan(task: str, choices: Choices, team: Team) -> Plan:
    """What has to be settled before the data can be tokenised."""
    if choices.preset:
        require_choice("preset", choices.preset, PRESETS)
    plan = {
        "task": task,
        "seed": 0,
        "context": (PRESETS[choices.preset] if choices.preset else OBJECTIVES[task]).context,
        "accumulate": 1,
        "precision": recipes.precision_for(team.device),
        "next_sentence": task == "mlm" and not (choices.base or choices.teacher),
    }
    if task in WORD_TASKS:
        plan |= {"precision": "float32", "window": 5}
    if choices.teacher:  # the student starts from its weights
        plan |= {"base": choices.teacher, "dropout": 0.0}
    return plan | choices.given()


def _measure(staged: RunFolder, stacks: int, paired: bool) -> tuple[Size, int]:
    """The size of the tokenised data, and the length of its longest sequence."""
    corpus, valid = Corpus(staged.tokens / "train"), Corpus(staged.tokens / "valid")
    fields = ("tokens", "source")[:stacks]
    tokens = int(sum(corpus.lengths(field).sum() for field in fields)) * (1 + paired) // stacks
    size = Size(len(corpus), tokens, int(valid.lengths("tokens").sum()), stacks)
    return size, max(int(x.lengths(field).max()) for x in (corpus, valid) for field in fields)
