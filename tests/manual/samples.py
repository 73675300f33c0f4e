"""Tiny forms of the files and the base models that the manual's examples name."""

import csv
import gzip
import random
import shutil
from pathlib import Path

import huggingface_hub
import openpyxl
import safetensors.torch
from PIL import Image

from heedful.checkpoints.families import family_of
from heedful.checkpoints.files import TOKENIZER_FILES, read_json
from heedful.checkpoints.model import describe
from heedful.model import Transformer
from tests.support import edit_json
from tests.training import examples

ANIMALS = dict(
    en=["The cat", "The dog", "The owl", "The cow"],
    de=["Die Katze", "Der Hund", "Die Eule", "Die Kuh"],
    fr=["Le chat", "Le chien", "Le hibou", "La vache"],
)
DEEDS = dict(
    en=["sleeps here", "eats a lot", "is not at home", "runs away"],
    de=["schläft hier", "frisst viel", "ist nicht zu Hause", "läuft weg"],
    fr=["dort ici", "mange beaucoup", "n'est pas à la maison", "s'enfuit"],
)
VERDICTS = {"a joy to watch": "positive", "a waste of time": "negative"}
TWEETS = {'"Qué día" tan bueno': "P", "@alguien hoy es lunes": "NEU", "No me gusta nada 😡": "N"}
SMALL = {  # for any family's config.json
    **dict.fromkeys(("hidden_size", "dim", "d_model", "n_embd", "d_kv"), 32),
    **dict.fromkeys(("intermediate_size", "hidden_dim", "d_ff"), 32),
    **dict.fromkeys(("num_attention_heads", "n_heads", "n_head", "num_heads"), 2),
    **dict.fromkeys(("num_hidden_layers", "n_layers", "n_layer", "num_layers"), 2),
}


def write_files(folder):
    def write(names, lines):
        for name in names.split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")

    def table(names, rows):
        for name in names.split():
            with (folder / name).open("w", newline="") as file:
                csv.writer(file, "excel-tab" if name.endswith("tsv") else "excel").writerows(rows)

    said = {x: [f"{a} {b}." for a in ANIMALS[x] for b in DEEDS[x]] for x in ANIMALS}
    for language, lines in said.items():
        write(f"train.{language}", 3 * lines)
        write(f"val.{language} test.{language}", lines[::5])
        packed = gzip.compress((folder / f"test.{language}").read_bytes())
        (folder / f"test_2016_flickr.{language}.gz").write_bytes(packed)
    write("book.txt article.txt essay.txt sentences.txt reviews.txt", said["en"][:2])
    generator = random.Random(0)
    documents = [[*generator.sample(said["en"], 6), ""] for _ in range(24)]
    write("corpus.txt input.txt held-out.txt", [line for lines in documents for line in lines])

    reviews = [(f"Part {n} is {a}.", b) for n in range(12) for a, b in VERDICTS.items()]
    table("train.tsv dev.tsv reviews.csv", [("Review", "Mood"), *reviews])
    table("products.csv", [("id", "description"), (1, "A red chair.")])
    workbook = openpyxl.Workbook()
    for row in [("Review", "Stars", "Mood"), *((text, 3, mood) for text, mood in reviews[:3])]:
        workbook.active.append(row)
    workbook.save(folder / "reviews.xlsx")
    examples.write("tag", folder, 20)[0].rename(folder / "train.conll")
    examples.write("answer", folder, 20)

    tweets = [(f"{text} {n}", label) for n in range(4) for text, label in TWEETS.items()]
    tweets = [f"{7 * 10**17 + 977 * n}\t{a}\t{b}" for n, (a, b) in enumerate(tweets)]
    write("tass2020/train/es.tsv tass2020/train/mx.tsv tass2020/dev/es.tsv", tweets)

    names = [f"photos/{kind}/{n}.jpg" for kind in ("cats", "dogs") for n in range(3)]
    for number, name in enumerate(["photo.jpg", *names]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (48, 32), (35 * number, 90, 200)).save(folder / name)
    shutil.copytree(folder / "photos", folder / "more-photos")


def shrunk(name, folder):
    """A checkpoint from the Hub with its own family and tokenizer, but small random weights."""
    wanted = ["config.json", *TOKENIZER_FILES]
    source = Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    folder.mkdir(parents=True)
    for file in (source / name for name in wanted if (source / name).exists()):
        shutil.copyfile(file, folder / file.name)
    settings = read_json(folder / "config.json")
    edit_json(folder / "config.json", **{key: SMALL[key] for key in SMALL.keys() & settings})
    family, config = family_of(settings), describe(folder).config
    weights = {
        theirs: part.contiguous().clone()
        for ours, parameter in Transformer(config).named_parameters()
        for theirs, part in family.split(ours, parameter.detach(), config).items()
    }
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return str(folder)
