"""What the data says about a model of text to text: its languages, and how it is to be fed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from heedful.checkpoints.saved import Description
from heedful.errors import HeedfulError
from heedful.evaluation.parallel import languages_in, require_order
from heedful.text.sentences import has_words, sentences
from heedful.training.survey import Survey


def describe_translator(
    description: Description,
    survey: Survey,
    files: Sequence[Path],
    valid: Sequence[Path],
    source: str | None,
    to: str | None,
) -> Description:
    """Its languages, from the options or the files' names, and whether it works by the sentence."""
    named = languages_in(files)
    for asked, own in zip((source, to), named, strict=True):
        if asked and own and asked != own and asked in named:
            raise HeedfulError(
                f"The files go from {named[0]} to {named[1]}. Name the source first."
            )
    source = source or named[0] or description.languages[0]
    to = to or named[1] or description.languages[1]
    require_order(valid, source, to)
    settings = dict(description.settings)
    tasks = settings.pop("task_specific_params", None) or {}
    for key, task in tasks.items():
        if match := re.fullmatch(
            f"translation_({source or '[a-z]+'})_to_{re.escape(to or '')}", key
        ):
            # T5 goes on being told what it was told in pre-training.
            source, settings["task_specific_params"] = match[1], {key: task}
    pairs = list(islice(survey.sample(), 2000))
    plain = sum(
        has_words(a)
        and len(list(sentences(a, source or "en"))) == 1
        and len(b.encode()) < 3 * len(a.encode()) + 20
        for a, b in pairs
    )
    settings["whole_texts"] = plain < 0.6 * len(pairs)
    shortened = sum(2 * len(b) < len(a) for a, b in pairs) > 0.8 * len(pairs)
    if (prefix := tasks.get("summarization", {}).get("prefix")) and shortened and not to:
        # Its lengths and penalties were set for other summaries than these.
        settings |= {"task_specific_params": {"summarization": {"prefix": prefix}}}
        settings["whole_texts"] = True
    return replace(description, settings=settings, languages=(source, to))
