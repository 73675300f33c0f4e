"""Fine-tune the Vision Transformer on a folder for each class, with default settings.

    python benchmarks/fine_tune_pictures.py freeze all

The pictures are the handwritten digits that come with scikit-learn (Alpaydin and Kaynak, UCI).
Training takes the first of each digit and the test the last, which lie far apart in the set.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import heedful

BASE = "google/vit-base-patch16-224"
SPLITS = {"train": slice(12), "test": slice(-10, None)}  # of each digit's pictures
WAYS = {"freeze": {"freeze": True}, "lora": {"lora": True}, "all": {}}


def write_digits(top: Path) -> None:
    digits = load_digits()
    for split, part in SPLITS.items():
        for digit in range(10):
            folder = top / split / str(digit)
            folder.mkdir(parents=True)
            for number, ink in enumerate(digits.images[digits.target == digit][part]):
                pixels = (255 - ink * 255 / 16).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--epochs", type=float, help="instead of the recipe's budget")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        write_digits(top)
        for way in options.ways:
            chosen = dict(base=BASE, out=top / way, epochs=options.epochs, **WAYS[way])
            model = heedful.train("classify", top / "train", **chosen).out
            print(f"{way}: accuracy {heedful.evaluate(top / 'test', model=model)['accuracy']:.1%}")


if __name__ == "__main__":
    main()
