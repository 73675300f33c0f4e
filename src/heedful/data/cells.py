"""What a cell says, however it was typed: as text, as a name or as a number."""

import math
import re
import unicodedata

_NUMBER = re.compile(r"[-+−]?(\d++[.,．]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def composed(text: str) -> str:
    """With each accent joined to its letter, which some systems save apart."""
    return unicodedata.normalize("NFC", text)


def tidy(text: str) -> str:
    return composed(text.strip())


def folded(name: str) -> str:
    """What all spellings of a name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def number(text: str) -> float | None:
    """The number that a cell holds, with a decimal point or a decimal comma."""
    if not _NUMBER.fullmatch(text := text.strip()):
        return None
    value = float(text.replace(",", ".").replace("．", ".").replace("−", "-"))
    return value if math.isfinite(value) else None
