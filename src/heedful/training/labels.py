"""The labels that a new head gets, from the data and from the base."""

import torch

from heedful.checkpoints.model import Model
from heedful.data.cells import folded
from heedful.data.labels import as_numbers, match_labels, usual_spelling
from heedful.errors import HeedfulError
from heedful.training.objectives import Objective
from heedful.training.recipes import Plan
from heedful.training.survey import Survey

_MOST_LABELS = 10_000


def choose_labels(
    survey: Survey, objective: type[Objective], base: Model | None
) -> tuple[tuple[str, ...], Plan]:
    """The model's labels: the base's own if the data uses them. A number's mean and spread too."""
    if objective.fixed_labels:
        return objective.fixed_labels, {}
    found, texts = list(survey.labels), not objective.reads_pictures
    if objective.head == "classify" and texts and (numbers := as_numbers(found)):
        values = torch.tensor(numbers, dtype=torch.float64)
        shares = torch.tensor([*survey.labels.values()], dtype=torch.float64)
        mean = values @ shares / shares.sum()
        spread = ((values - mean).square() @ shares / shares.sum()).sqrt()
        return ("score",), {"label_mean": float(mean), "label_spread": float(spread) or 1.0}
    if len(found) == 1 or len(found) > _MOST_LABELS:
        advice = "Choose their column with --label." if texts else "Each class needs a folder."
        raise HeedfulError(f"The data has {len(found)} different labels. {advice}")
    same_job = base and base.config.task == objective.head and "pretext" not in base.settings
    if found and base and same_job and len(base.config.labels) > 1:
        try:
            matched = match_labels(found, base.config.labels)
        except HeedfulError:
            matched = {}
        # Folders that are named like a few of ImageNet's classes ask for those alone.
        named = texts and all(a.casefold() == b.casefold() for a, b in matched.items())
        if matched and (named or len(found) == len(base.config.labels)):
            return base.config.labels, {}
    labels = sorted(map(usual_spelling, found), key=lambda x: (len(x) if x.isdigit() else 0, x))
    checked = {label for example in survey.valid for label in objective.labels(example)}
    if objective.head == "tag":  # a rare tag may occur only there
        labels += sorted(x for x in checked if folded(x) not in map(folded, found))
    match_labels(checked, labels)
    return tuple(labels), {}
