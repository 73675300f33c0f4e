"""Translation, sentence by sentence, keeping what lies between the sentences."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Unpack

from heedful.checkpoints.model import Model
from heedful.decoding import Hypothesis, Request
from heedful.errors import HeedfulError
from heedful.tasks.job import Job, ModelOrName, resolve, strings
from heedful.tasks.languages import Direction, default_translator, direction
from heedful.tasks.options import Decoding
from heedful.tasks.rewriting import Rewrite, combine, rewrites
from heedful.tasks.writing import Writer
from heedful.text.batches import regroup
from heedful.text.sentences import has_words, sentences, shorten
from heedful.text.verbatim import Shielded, shield, verbatim

_LONGEST = 128  # tokens; translators are trained on sentences, and skip words in longer ones
_UNSPACED = ("zh", "yue", "ja", "jap", "th")


@Job
def translate(
    texts: Iterable[str],
    *,
    to: str | None = None,
    source: str | None = None,
    model: ModelOrName = None,
    **options: Unpack[Decoding],
) -> Iterator[Rewrite]:
    """Translate each text into the language `to`. The token limits apply to each sentence."""
    loaded = resolve(model, default_translator(to, source) if model is None else "")
    if not (loaded.config.encoder_layers and loaded.config.decoder_layers):
        raise HeedfulError(f"{loaded.name} is not an encoder-decoder, so it cannot translate.")
    translator = Translator(loaded, direction(loaded, to, source), options)
    yield from translator.run(map(translator.plan, strings(texts)))


@dataclass(frozen=True)
class _Sentence:
    original: str
    shielded: Shielded
    request: Request


_Plan = list[str | _Sentence]  # strings pass through


class Translator:
    def __init__(self, model: Model, way: Direction, options: Decoding) -> None:
        # A checkpoint's lengths know nothing of the sentence at hand, so they would pad or cut it.
        settings = way.settings | {"min_length": 0, "min_new_tokens": 0}
        self.writer, self.tokenizer, self.way = (
            Writer(model, options, settings),
            model.tokenizer,
            way,
        )
        if (unknown := model.target_tokenizer.unknown) is not None:  # it would be a hole in a word
            rules = self.writer.rules
            self.writer.rules = replace(rules, banned=(*rules.banned, (unknown,)))
        remembering = functools.lru_cache(8)  # planning asks about a sentence more than once
        self._encode = remembering(model.tokenizer.encode)
        self._verbatim = remembering(functools.partial(verbatim, lacks=self._lacks))
        self.prefix = way.settings.get("prefix") or ""
        self.whole = bool(model.settings.get("whole_texts"))  # as it was trained: not by sentence
        self.overhead = len(self._source(""))
        self.room = min(_LONGEST, model.config.context - self.overhead)

    def run(self, plans: Iterable[_Plan]) -> Iterator[Rewrite]:
        items = ((plan, [p.request for p in plan if isinstance(p, _Sentence)]) for plan in plans)
        for plan, found in regroup(items, self.writer.search):
            answers = iter(found)
            parts = [p if isinstance(p, str) else self._restore(p, next(answers)) for p in plan]
            yield combine(parts, self.writer.n_best)

    def plan(self, text: str) -> _Plan:
        if self.whole:
            return [self._sentence(text, Shielded(text.strip(), {})) if text.strip() else text]
        plan: _Plan = []
        position = 0
        for sentence in sentences(text, self.way.source or "en"):
            for start, end in shorten(text, sentence, self._fits):
                touching = start == position > 0 and self.way.target not in _UNSPACED
                plan += [" " if touching else text[position:start], *self._split(text[start:end])]
                position = end
        return [*plan, text[position:]]

    def request(self, text: str) -> Request:
        """For the text as one piece, with nothing shielded."""
        return self._sentence(text, Shielded(text, {})).request

    def _split(self, sentence: str, shielding: bool = True) -> _Plan:
        """Without `shielding`, what must be kept cuts the sentence into separate fragments."""
        stretches = self._verbatim(sentence)
        borders = [0, *(place for stretch in stretches for place in stretch), len(sentence)]
        pieces = [sentence[start:end] for start, end in pairwise(borders)]
        if not any(map(has_words, pieces[::2])):
            return [sentence]
        if shielding:
            return [self._sentence(sentence, shield(sentence, stretches))]
        plan: _Plan = []
        for index, piece in enumerate(pieces):
            if index % 2 or not has_words(piece):
                plan.append(piece)
            else:
                before, words, after = piece.partition(piece.strip())
                plan += [before, self._sentence(words, Shielded(words, {})), after]
        return plan

    def _sentence(self, original: str, shielded: Shielded) -> _Sentence:
        source = self._source(shielded.text)
        limit = 3 * (len(source) - self.overhead) + 10
        if self.whole:
            limit = self.writer.setting("max") or limit
        return _Sentence(original, shielded, self.writer.request((), source, limit, nonempty=True))

    def _restore(self, sentence: _Sentence, found: list[Hypothesis]) -> list[Rewrite]:
        restored = (
            option if text == option.text else replace(option, text=text)
            for option in rewrites(self.writer, found, sentence.shielded.text)
            if (text := sentence.shielded.restore(option.text)) is not None
        )
        if intact := list(islice(restored, self.writer.n_best)):
            return intact
        (fragments,) = self.run([self._split(sentence.original, shielding=False)])
        return list(fragments.candidates or [fragments])

    def _source(self, text: str) -> list[int]:
        return self.tokenizer.wrap([*self.way.marker, *self._encode(self.prefix + text)]).ids

    def _lacks(self, text: str) -> bool:
        return self.tokenizer.unknown in self._encode(text)

    def _fits(self, text: str) -> bool:
        if len(text.split(maxsplit=4 * self.room)) > 4 * self.room:  # no need to count its tokens
            return False
        shielded = shield(text, self._verbatim(text))
        return len(self._encode(shielded.text)) <= self.room
