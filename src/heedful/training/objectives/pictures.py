"""Learning the classes of pictures, with a Vision Transformer."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from heedful.data.folders import read_classes
from heedful.evaluation.records import Record
from heedful.text.images import Pictures
from heedful.training.corpus import Corpus
from heedful.training.objectives.labels import Classify
from heedful.training.objectives.objective import Seed


class ClassifyPictures(Classify):
    """Each picture is decoded and resized once. Its bytes are kept as a record's `source`."""

    reads_pictures = True
    read = staticmethod(read_classes)  # type: ignore[assignment]

    @staticmethod
    def texts(example: Any) -> Sequence[str]:
        return [example.checksum]

    @property
    def pictures(self) -> Pictures:
        assert self.model.pictures
        return self.model.pictures

    def records(self, examples: Iterable[Any]) -> Iterator[Record]:
        patches = np.zeros(self.model.config.context)  # batches are measured in tokens
        for example in examples:
            pixels = self.pictures.pixels(example.texts[0]).ravel()
            stored = np.pad(pixels, (0, -len(pixels) % 4)).view(np.int32)
            yield Record(patches, [self.number(example.label)], [0], source=stored)

    def draw(self, corpus: Corpus, index: int, seed: Seed | None) -> Record:
        record, config = corpus[index], self.model.config
        if len(record.features):
            return record
        shape = config.image_size, config.image_size, config.channels
        pixels = record.source.view(np.uint8)[: np.prod(shape)].reshape(shape)
        return record._replace(source=(), image=self.pictures.batch([pixels]).ids[0])

    def samples(self, examples: Sequence[Any]) -> list[tuple[str, str]]:
        return [(Path(path).name, text) for path, text in super().samples(examples)]
