"""Text to text, with teacher forcing: the decoder reads the true target, one token behind."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from heedful.data.examples import read_pairs
from heedful.errors import HeedfulError, listing
from heedful.evaluation.judges import judge_pairs
from heedful.evaluation.records import Record
from heedful.tasks.languages import direction
from heedful.tasks.translate import translate
from heedful.training.objectives.objective import Objective

Pair = tuple[str, str]


class Translate(Objective):
    head = "generate"
    stacks = ("encoder", "decoder")
    context = 1024
    ranking = ("bleu",)
    read = staticmethod(read_pairs)

    @staticmethod
    def texts(example: Pair) -> Sequence[str]:
        return example

    def records(self, examples: Iterable[Pair]) -> Iterator[Record]:
        reading, writing = self.tokenizer, self.model.target_tokenizer
        way = direction(self.model, self.model.languages[1], None)
        prefix, start = way.settings.get("prefix") or "", self.model.start
        count, unwritable, lacking = 0, 0, set()
        for source, target in ((first.strip(), second.strip()) for first, second in examples):
            ids = reading.wrap([*way.marker, *reading.encode(prefix + source)]).ids
            wanted = writing.wrap(writing.encode(target)).ids
            count += 1
            if writing.unknown in wanted:  # it would learn to leave holes
                unwritable += 1
                lacking |= {c for c in target if writing.unknown in writing.encode(c)}
            if (
                source
                and target
                and writing.unknown not in wanted
                and max(len(ids), len(wanted)) <= self.window
            ):
                yield Record([start, *wanted[:-1]], wanted, source=ids)
            elif source or target:
                self.skipped += 1
        if unwritable > count / 10:
            raise HeedfulError(
                f"{self.model.name} cannot write {listing(lacking, 12)}, which {unwritable} of "
                f"{count} targets hold. Choose another --base, or train from nothing."
            )

    def judge(self, examples: Sequence[Pair]) -> dict[str, Any]:
        """Greedy search is several times faster than the beam, and ranks models the same way."""
        usable = [
            pair for pair in examples if len(self.tokenizer.encode(pair[0])) < self.window - 16
        ]
        return judge_pairs(self.model, usable or examples, to=self.model.languages[1], beam=1)

    def samples(self, examples: Sequence[Pair]) -> list[tuple[str, str]]:
        texts = [source for source, _ in examples if 0 < len(source) < 200][:2]
        results = translate(texts, model=self.model, to=self.model.languages[1], beam=1)
        return [(text, result.text) for text, result in zip(texts, results, strict=True)]
