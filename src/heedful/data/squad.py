"""Questions whose answers are stretches of a context: SQuAD's JSON, nested or flat."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heedful import limits
from heedful.data.cells import composed, tidy
from heedful.data.columns import Columns, position
from heedful.data.objects import read_objects
from heedful.errors import HeedfulError


@dataclass(frozen=True)
class Question:
    question: str
    context: str
    answers: tuple[tuple[str, int], ...]  # each with its first character; none if unanswerable


def read_squad(path: Path, columns: Columns) -> Iterator[Question]:
    if len(columns.text) not in (0, 2):
        raise HeedfulError("Give --text twice: for the questions, then for the contexts.")
    keys = (*(columns.text or ("question", "context")), columns.label or "answers")
    for row in read_objects(path, columns.encoding):
        where, document = f"{row.place} of {path}", row.saved
        try:
            for item in _flat(document):
                if item is not document:
                    where = f"Question {item.get('id', item.get('question'))!r} of {path}"
                values = list(item.values())
                question, context, answers = (values[position(k, list(item), where)] for k in keys)
                limits.require_text(where, max(len(question), len(context)))
                found = () if item.get("is_impossible") else _answers(answers)
                located = tuple(_locate(text, start, context, where) for text, start in found)
                yield Question(tidy(question), composed(context), located)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise HeedfulError(
                f"{where} is not in SQuAD's form: a question, a context, and answers that each "
                "have a text and an answer_start."
            ) from None


def _flat(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for article in document.get("data", [document]):
        if "paragraphs" not in article:
            yield article
        for paragraph in article.get("paragraphs", ()):
            yield from ({"context": paragraph["context"], **asked} for asked in paragraph["qas"])


def _answers(answers: Any) -> list[tuple[str, int]]:
    if isinstance(answers, dict):  # two lists, side by side
        return list(zip(answers["text"], answers["answer_start"], strict=True))
    return [(answer["text"], answer["answer_start"]) for answer in answers]


def _locate(text: str, start: int, context: str, where: str) -> tuple[str, int]:
    """The answer's place once accents are composed. A wrong start is mended if only one fits."""
    start = len(composed(context[: int(start)])) + len(text) - len(text.lstrip())
    text, context = tidy(text), composed(context)
    if text and context.startswith(text, start):
        return text, start
    places = [match.start() for match in re.finditer(re.escape(text), context)]
    if not text or len(places) != 1:
        raise HeedfulError(
            f"{where} has the answer {text!r:.60} at character {start}, but the context has "
            f"{context[start : start + len(text)]!r:.60} there. Mend its answer_start."
        )
    return text, places[0]
