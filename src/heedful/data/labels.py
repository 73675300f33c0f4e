"""Labels as people spell them: in any case, as numbers, and in another order than a model's."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from heedful.data.cells import folded, number, tidy
from heedful.errors import HeedfulError, listing

_CLASSES = 20  # more whole numbers than this, and mostly with gaps between them, are quantities


def _identity(label: str) -> float | str:
    value = number(label)
    return re.sub(r"(?<=\w\w)\.$", "", folded(label)) if value is None else value


class _Found(str):
    """A label that knows where it was read. What is wrong with it shows only beside the others."""

    place: str
    spellings: Counter[str]


def _where(label: str) -> str:
    return f"{label!r:.60} ({label.place})" if isinstance(label, _Found) else f"{label!r:.60}"


class Spellings(dict[float | str, _Found]):
    """Gives each label the spelling under which it was first seen."""

    def __call__(self, label: str, place: str) -> str:
        if (found := self.get(key := _identity(label))) is None:
            found = _Found(tidy(label))
            found.place = place
            if isinstance(key, float) and (key % 1 or abs(key) > 1e6):
                return found  # scores are too many to remember
            found.spellings = Counter()
            self[key] = found
        found.spellings[label] += 1
        return found


def usual_spelling(label: str) -> str:
    """The commonest among those that were read as this label, so that one slip names no class."""
    counts: Counter[str] | None = getattr(label, "spellings", None)
    return tidy(counts.most_common(1)[0][0]) if counts else label


def as_numbers(labels: Sequence[str]) -> list[float] | None:
    """The labels' values if they are scores to regress on, or None if they name classes."""
    values = [value for value in map(number, labels) if value is not None]
    distinct = set(values)
    scattered = len(distinct) > _CLASSES and max(distinct) - min(distinct) > 2 * len(distinct)
    if len(values) <= 0.8 * len(labels) or not (scattered or any(v % 1 for v in distinct)):
        return None
    return scores(labels)


def scores(labels: Sequence[str]) -> list[float]:
    """The values of labels that must all be numbers."""
    values = [value for value in map(number, labels) if value is not None]
    if len(values) < len(labels):
        odd = listing({_where(label) for label in labels if number(label) is None}, 3)
        raise HeedfulError(
            f"The labels should be scores, but these are not numbers: {odd}. "
            "Mend those rows, or choose another column with --label."
        )
    grouped = next((x for x in labels if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", x)), None)
    if grouped and any("." in label for label in labels):
        raise HeedfulError(
            f"Some scores have a decimal point, so {_where(grouped)} can be read in two ways. "
            "Write all with the same decimal mark, and without thousands separators."
        )
    return values


def match_labels(found: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """The model's label for each of the data's: by name, or else whole numbers as indices."""
    labels, by_name = list(dict.fromkeys(found)), {_identity(label): label for label in known}
    if not any(_identity(label) in by_name for label in labels):
        by_name = dict(enumerate(known))
    if strangers := [label for label in labels if _identity(label) not in by_name]:
        raise HeedfulError(
            f"The data's labels are {listing(labels, 20)}, but the model's are "
            f"{listing(known, 20)}. Rename {listing(map(_where, strangers), 3)} in the data, or "
            "choose another column with --label."
        )
    return {label: label if label in known else by_name[_identity(label)] for label in labels}
