"""What the names of two parallel files say about their languages."""

import re
from collections.abc import Sequence
from pathlib import Path

import langcodes

from heedful.errors import HeedfulError


def languages_in(files: Sequence[Path]) -> list[str | None]:
    """As in train.en and train.de.gz"""
    found = [re.search(r"\.([a-z]{2})(\.txt)?(\.gz)?$", path.name) for path in files]
    codes = [m[1] for m in found if m and m[1] not in ("gz", "in") and langcodes.tag_is_valid(m[1])]
    return [*codes] if len(set(codes)) == len(files) == 2 else [None, None]


def require_order(files: Sequence[Path], source: str | None, to: str | None) -> None:
    """Swapped files would only give a score near zero."""
    if source and to and languages_in(files) == [to, source]:
        raise HeedfulError(
            f"The model goes from {source} to {to}, but {files[0]} and {files[1]} are in the "
            "other order. Name the source first."
        )
