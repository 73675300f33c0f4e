"""Text that must come through translation as it is: addresses, placeholders, unknown characters.

Each such stretch is swapped for a stand-in that models copy, and swapped back afterwards.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import regex

from heedful.text.sentences import Slice

_VERBATIM = regex.compile(
    r"""
      (?:\b[a-z]{2,8}://|\bwww\.) (?:[^\s<>"()]|\([^\s<>"()]*\))+ (?<![.,;:!?'”’»\]])  # an address
    | (?<![\w.+-]) [\w.+-]+ @ [\w-]+ (?:\.[\w-]+)+                  # an e-mail address
    | \$?\{{1,3} [^{}\s]{0,60} \}+ | \{\{ [^{}]{1,60} \}\}          # {name}, ${name}, {{ name }}
    | (?<!\d) % (?:\(\w+\)|\d+\$)? \d* (?:\.\d+)? [sdif] \b         # %s, %(name)s, %1$d
    | </? [a-z][\w-]* (?:\s+[\w-]+=(?:"[^"]*"|'[^']*'))* \s* /?>    # a tag
    | `[^`]{1,200}`                                                 # code
    | (?<![a-z\d]) [a-z\d]*+ (?:\p{No}[a-z\d]*+)+ | [™℠]            # tokenizers fold 10² into 102
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_UNIT = regex.compile(r"(?:\p{Cased}\p{M}*)+|(?!\s)\X")  # a word is kept whole, not half translated


@dataclass(frozen=True)
class Shielded:
    text: str  # with stand-ins
    kept: dict[str, str]  # what each stands for
    glued: frozenset[str] = frozenset()  # " X1" or "X1 " where a space was added to set one apart

    def restore(self, translation: str) -> str | None:
        """None if the translation lost or repeated a stand-in."""
        if not self.kept:
            return translation
        pattern = regex.compile(rf"( ?)({'|'.join(self.kept)})(?!\d)( ?)")
        if sorted(name for _, name, _ in pattern.findall(translation)) != sorted(self.kept):
            return None

        def original(match: regex.Match[str]) -> str:
            before, name, after = match.groups()
            before = "" if before + name in self.glued else before
            return before + self.kept[name] + ("" if name + after in self.glued else after)

        return pattern.sub(original, translation)


def verbatim(text: str, lacks: Callable[[str], bool]) -> list[Slice]:
    """The stretches to keep, in order, with neighbours joined. `lacks` finds unknown characters."""
    found = [match.span() for match in _VERBATIM.finditer(text)]
    if lacks(text):
        found += [match.span() for match in _UNIT.finditer(text) if lacks(match.group())]
    joined: list[Slice] = []
    for start, end in sorted(found):
        if joined and not text[joined[-1][1] : start].strip():
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return joined


def shield(text: str, stretches: list[Slice]) -> Shielded:
    names = (name for n in itertools.count(1) if (name := f"X{n}") not in text)
    kept, glued, parts, position = {}, set(), [], 0
    for (start, end), name in zip(stretches, names, strict=False):
        kept[name] = text[start:end]
        neighbours = text[max(0, start - 1) : start], text[end : end + 1]
        before, after = (" " * character.isalnum() for character in neighbours)
        glued |= {before + name, name + after} - {name}
        parts += [text[position:start], before, name, after]
        position = end
    return Shielded("".join([*parts, text[position:]]), kept, frozenset(glued))
