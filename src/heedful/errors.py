"""What a user can cause. Each message says what is wrong and what to do about it."""

from collections.abc import Iterable
from numbers import Integral


class HeedfulError(Exception):
    """A mistake in the input, the options or the checkpoint, not a fault in Heedful."""


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse an option that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise HeedfulError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option that is not one of `choices`."""
    choices = list(choices)
    if value not in choices:
        raise HeedfulError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")


def listing(names: Iterable[str], most: int = 6) -> str:
    """The first few names, for a message."""
    names = sorted(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
