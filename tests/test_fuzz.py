"""Damaged files raise only our own error. For a longer search, or another:

HEEDFUL_FUZZ=3000 HEEDFUL_SEED=1 pytest tests/test_fuzz.py
"""

import functools
import gzip
import io
import json
import operator
import os
import random
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from openpyxl import Workbook

import heedful
from heedful import HeedfulError
from heedful.checkpoints.files import reading
from heedful.data import examples
from heedful.data.chooser import Chooser
from heedful.data.columns import Columns
from heedful.data.documents import read_documents
from heedful.data.results import write_table
from heedful.data.tables import open_table
from heedful.data.vectors import read_vectors
from heedful.text.tokenizer import SentencePieces
from tests.support import capped, edit_json, small_checkpoint

ROUNDS, SEED = int(os.environ.get("HEEDFUL_FUZZ", 40)), int(os.environ.get("HEEDFUL_SEED", 0))
PIECES = [
    *(piece.encode() for piece in '\n\n\r\t,;|" {}[]:#-1\0\ufeffé²٣'),
    *(b"text", b"label", b"a b", b"0.5", b"1e999", b"9" * 5000, b"null", b"\xff", b"sep=\t\n"),
    *(b"\\ud83d", b"_xD83D_", b"[" * 2000, b"-DOCSTART-", b"99999999", b"XFD"),
]
VALUES = [None, True, -1, 0, 1, 3, 10**12, 0.5, float("nan"), "", "x", "../x", [], [[1]], ["x"], {}]
VALUES += [{"x": 1}, [-1], [10**12]]


def damaged(contents, generator):
    """Bytes with pieces put in, cut out or repeated."""
    for _ in range(generator.randint(1, 4)):
        start = generator.randint(0, len(contents))
        end = start + generator.choice([0, 0, 1, 1, 5, 40, len(contents)])
        middle = generator.choice([b"", contents[start:end] * 2, *generator.sample(PIECES, 3)])
        contents = contents[:start] + middle + contents[end:]
    return contents


def altered(value, generator):
    """Valid JSON, with one value in it replaced or removed."""
    if not value or not isinstance(value, dict | list) or generator.random() < 0.08:
        return generator.choice(VALUES)
    value = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if generator.random() < 0.1:
        del value[key]
    else:
        value[key] = altered(value[key], generator)
    return value


def mutated(name, contents, generator):
    """Most damage goes inside a format, where it reaches further than a broken container does."""
    if generator.random() < 0.2:
        return damaged(contents, generator)
    if name.endswith(".json"):
        return json.dumps(altered(json.loads(contents), generator)).encode()
    if name.endswith(".gz"):
        return gzip.compress(damaged(gzip.decompress(contents), generator))
    if name.endswith(".safetensors"):
        end = 8 + int.from_bytes(contents[:8], "little")
        header = mutated(".json", contents[8:end], generator)
        return len(header).to_bytes(8, "little") + header + contents[end:]
    if zipfile.is_zipfile(io.BytesIO(contents)):
        with zipfile.ZipFile(io.BytesIO(contents)) as old:
            parts = {part: old.read(part) for part in old.namelist()}
        part = generator.choice([p for p in parts if "sheet" in p or "pkl" in p or "Str" in p])
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            for key, value in (parts | {part: damaged(parts[part], generator)}).items():
                new.writestr(key, value)
        return packed.getvalue()
    return damaged(contents, generator)


def workbook():
    book = Workbook()
    for row in [("May",), ("text", "label"), ("so good", 1), ("so bad", 0.5)]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.save(file := io.BytesIO())
    return file.getvalue()


ASKED = {"question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]}
FILES = {
    "a.csv": b'May\n\nid,text,label\n1,"so, ""good""\nit is",pos\n2,so bad,neg\n',
    "a.tsv.gz": gzip.compress(b'It is.\tEs "ist".\t0,5\nA dog\tEin Hund\t2\n'),
    "a.conll": b"# a = 1\n1\tAda\tB-PER\n1-2\tx\t_\n2\tran\tO\n\n1\tGo\tO\n",
    "a.jsonl": b'{"text": "a b", "label": 1}\n{"tokens": ["a"], "tags": [0]}\n',
    "a.json": json.dumps([{"tokens": ["a"], "tags": ["O"], "text": "a b", "label": 1}]).encode(),
    "b.json": json.dumps({"data": [{"paragraphs": [{"context": "Ada", "qas": [ASKED]}]}]}).encode(),
    "a.txt": b"2 2\nIt 0.5 1\nrains. -1 2\n",
    "a.xlsx": workbook(),
}
OPTIONS = [{}] * 6 + [{"header": False}, {"header": True}, {"skip": 1}, {"delimiter": " "}]
OPTIONS += [{"text": "2"}, {"label": "label"}, {"encoding": "utf-16"}, {"quoting": False}]


def read_in_every_way(path, columns, output):
    for reader in ("pairs", "text", "labelled", "tagged", "questions"):
        with suppress(HeedfulError):
            found = list(getattr(examples, f"read_{reader}")([path], columns))
            examples.as_numbers([x.label for x in found if reader == "labelled"])
    with suppress(HeedfulError):
        list(read_vectors(path))
    with suppress(HeedfulError):
        list(read_documents([path], columns))
    with suppress(HeedfulError):
        results = [["x", 0.5] for _ in open_table(path, columns, Chooser.text).data()]
        table = open_table(path, columns, Chooser.text)
        write_table(table, ["a", "b"], results, io.BytesIO(), Path(output))


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_of_data_raises_only_our_own_error(tmp_path, name):
    generator = random.Random(SEED)
    for _ in range(ROUNDS // 4 if name.endswith("xlsx") else ROUNDS):
        (tmp_path / name).write_bytes(mutated(name, FILES[name], generator))
        output = generator.choice(["out", "out", "out.csv", "out.tsv", "out.json", "out.xlsx"])
        read_in_every_way(tmp_path / name, Columns(**generator.choice(OPTIONS)), output)


def foreign(folder):
    small_checkpoint(folder, id2label={"0": "bad", "1": "good"}, max_position_embeddings=16)
    settings = dict(do_lower_case=True, unk_token="[UNK]", added_tokens_decoder={})
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return lambda model: heedful.classify("good bad odd " * 9, model=model)


def pickled(folder):
    old = folder.name == "old"
    weights = small_checkpoint(folder, max_position_embeddings=16)
    torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=not old)
    (folder / "model.safetensors").unlink()
    return lambda model: heedful.classify("good", model=model)


def pooled(folder):
    foreign(folder)
    modules = [{"path": "", "type": "Transformer"}, {"path": "1", "type": "x.Pooling"}]
    (folder / "1").mkdir()
    for name, value in {
        "modules.json": modules,
        "1/config.json": {"pooling_mode": "cls"},
        "sentence_bert_config.json": {"max_seq_length": 8, "do_lower_case": False},
        "config_sentence_transformers.json": {"prompts": {"a": "good"}, "default_prompt_name": "a"},
    }.items():
        (folder / name).write_text(json.dumps(value))
    return lambda model: heedful.embed("good bad " * 9, model=model)


def trained(folder):
    sample = Path(__file__).parent / "training" / "format-1" / "model"
    unread = shutil.ignore_patterns("resume.*", "run.json", "metrics.*", "curve.*")
    shutil.copytree(sample, folder, ignore=unread)
    return lambda model: heedful.translate("owl cat", model=model)


def decoding(folder):
    trained(folder)
    usual = dict(num_beams=2, min_length=2, max_length=9, no_repeat_ngram_size=2, top_k=5)
    usual |= dict(top_p=0.9, temperature=0.8, length_penalty=2, repetition_penalty=1.2)
    usual |= dict(bad_words_ids=[[5, 6]], suppress_tokens=[7], forced_eos_token_id=1)
    usual |= dict(eos_token_id=1, decoder_start_token_id=0, stop_strings=["zz"], do_sample=True)
    tasks = {"summarization": usual | {"prefix": "owl ", "do_sample": False}}
    edit_json(folder / "heedful.json", generation=usual, settings={"task_specific_params": tasks})
    return lambda model: [job("owl", model=model) for job in (heedful.generate, heedful.summarize)]


CHECKPOINTS = dict(
    foreign=foreign, zipped=pickled, old=pickled, pooled=pooled, trained=trained, decoding=decoding
)


def open_and_use(folder, use):
    with capped(), suppress(HeedfulError):
        heedful.info(folder)
    with capped(), suppress(HeedfulError):
        use(heedful.load(folder, device="cpu"))


def setting(*keys, value):
    def change(contents):
        top = json.loads(contents)
        functools.reduce(operator.getitem, keys[:-1], top)[keys[-1]] = value
        return json.dumps(top).encode()

    return change


SUMMARY = ("settings", "task_specific_params", "summarization")
END = ("post_processor", "special_tokens", "</s>")
TABLE = {"type": "Precompiled", "precompiled_charsmap": "?"}
FINDS = [
    ("foreign", "vocab.txt", lambda old: old.replace(b"[UNK]", b"x"), "[UNK]"),
    ("old", "*.bin", lambda old: old.replace(b"X\x05\0\0\0", b"X\5\0\0\x7f"), "Cannot read"),
    ("pooled", "config_s*", setting("prompts", "a", value=[]), "the prompt"),
    ("pooled", "sentence_*", setting("max_seq_length", value=[1]), "the longest input"),
    ("trained", "tokenizer.json", setting("normalizer", value=TABLE), "Precompiled"),
    ("trained", "tokenizer.json", setting(*END, "ids", value=[999]), "no embedding"),
    ("trained", "heedful.json", setting("config", "norm_epsilon", value={}), "norm_epsilon"),
    ("trained", "heedful.json", setting("languages", value=["de"]), "languages"),
    ("trained", "heedful.json", setting("languages", 0, value=1), "languages"),
    ("trained", "heedful.json", setting("generation", value=""), "generation"),
    ("trained", "heedful.json", setting("generation", "eos_token_id", value=True), "eos_token_id"),
    ("decoding", "heedful.json", setting(*SUMMARY, "num_beams", value=None), "num_beams"),
    ("decoding", "heedful.json", setting(*SUMMARY, "length_penalty", value=10**12), "penalty"),
]


@pytest.mark.parametrize(("kind", "name", "change", "named"), FINDS)
def test_what_longer_searches_have_found_is_refused_by_name(tmp_path, kind, name, change, named):
    use = CHECKPOINTS[kind](folder := tmp_path / kind)
    (path,) = folder.glob(name)
    path.write_bytes(change(path.read_bytes()))
    with capped(), pytest.raises(HeedfulError, match=re.escape(named)):
        use(heedful.load(folder, device="cpu"))


@pytest.mark.parametrize("index", [10**12, -1, "x", 0.5])
def test_a_vocabulary_beside_a_sentencepiece_model_holds_only_ids(index):
    with pytest.raises(HeedfulError, match="an id"), reading(Path("vocab.json")):
        SentencePieces(None, {"</s>": 0, "<unk>": 1, "a": index}, "</s>", "<unk>")


def test_a_count_of_vectors_may_have_any_number_of_digits(tmp_path):
    (tmp_path / "a.txt").write_text("2 " + "9" * 5000)
    with pytest.raises(HeedfulError, match="Line 1"):
        list(read_vectors(tmp_path / "a.txt"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_a_damaged_checkpoint_raises_only_our_own_error(tmp_path, kind):
    generator, folder = random.Random(SEED), tmp_path / kind
    use = CHECKPOINTS[kind](folder)
    use(heedful.load(folder, device="cpu"))
    paths = sorted(folder.glob("*.bin")) or sorted(p for p in folder.rglob("*") if p.is_file())
    paths = [folder / "heedful.json"] if kind == "decoding" else paths
    for _ in range(ROUNDS // 2):
        path = generator.choice(paths)
        contents = path.read_bytes()
        path.unlink()  # it may still be mapped
        path.write_bytes(mutated(path.name, contents, generator))
        open_and_use(folder, use)
        path.unlink()
        path.write_bytes(contents)
