"""A checkpoint's files: their names, their folder, and what to say when one is damaged."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from heedful.errors import HeedfulError

WEIGHTS = (  # in order of preference
    ("model.safetensors", "model.safetensors"),
    ("model.safetensors.index.json", "model*-of-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model.bin"),
    ("pytorch_model.bin.index.json", "pytorch_model*-of-*.bin"),
)
TOKENS = ("added_tokens.json", "special_tokens_map.json", "tokenizer.json", "chat_template.jinja")
TOKENIZER_FILES = (
    *(*TOKENS, "tokenizer_config.json", "vocab.txt", "vocab.json", "merges.txt"),
    *("spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm", "target_vocab.json"),
    "preprocessor_config.json",
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file when it cannot be understood. Parsers raise bare Exceptions, or panic."""
    try:
        yield
    except (HeedfulError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise HeedfulError(f"Cannot read {path}: {brief(error)}. {_remedy(path)}") from error


def brief(error: BaseException) -> str:
    reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return reason.strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__


def _remedy(path: Path) -> str:
    with suppress(OSError, ValueError), path.open("rb") as file:
        if file.read(64).startswith(b"version https://git-lfs"):
            return "It is only a pointer to the real file. Run `git lfs pull` in its folder."
    # In the Hub's cache, deleting a link would only have it linked to the same file again.
    target = os.path.realpath(path) if os.path.islink(path) else "it"
    return f"If it is cut short or damaged, delete {target} and fetch it again."


def read_json(path: Path, kind: type = dict) -> Any:
    """The contents of a JSON file, or an empty `kind` if there is no such file."""
    if not path.exists():
        return kind()
    with reading(path):
        contents = json.loads(path.read_bytes())
        if not isinstance(contents, kind):
            raise ValueError(f"it holds a {type(contents).__name__}, not a {kind.__name__}")
        return contents


def inside(folder: Path, name: str) -> Path:
    """A file that a checkpoint names, which may not lie outside it."""
    if Path(name).anchor or ".." in Path(name).parts:
        raise HeedfulError(f"{folder} refers to {name}, which is outside the checkpoint.")
    return folder / name


def find(name: str, revision: str | None = None, weights: bool = True) -> Path:
    """The folder of that name, or else that of the Hub's model."""
    folder = Path(os.path.expanduser(name))  # os.path does not raise on impossible names
    if os.path.isdir(folder):
        if revision is not None:
            raise HeedfulError(f"{name} is a folder, which has no revisions to choose from.")
        return folder
    if os.path.lexists(folder):
        raise HeedfulError(f"{name} is a file. Name the folder that holds config.json.")
    from heedful.checkpoints.hub import download  # the Hub's library is slow to import

    return download(name, revision, weights)
