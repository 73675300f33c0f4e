"""A checkpoint's files, in a folder or from the Hugging Face Hub."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from heedful.errors import HeedfulError

WEIGHTS = (  # in order of preference
    ("model.safetensors", "model.safetensors"),
    ("model.safetensors.index.json", "model*-of-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model.bin"),
    ("pytorch_model.bin.index.json", "pytorch_model*-of-*.bin"),
)
_VOCABULARIES = ("vocab.txt", "*vocab.json", "merges.txt", "*.model", "*.spm")
_SETTINGS = ("*config.json", "heedful.json", "config_sentence_transformers.json", "modules.json")
_TOKENS = ("added_tokens.json", "special_tokens_map.json", "tokenizer.json", "chat_template.jinja")
TOKENIZER_FILES = (
    *(*_TOKENS, "tokenizer_config.json", "vocab.txt", "vocab.json", "merges.txt"),
    *("spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm", "target_vocab.json"),
    "preprocessor_config.json",
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file when it cannot be understood. Some of the parsers raise bare Exceptions."""
    try:
        yield
    except (HeedfulError, MemoryError):
        raise
    except Exception as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        reason = reason.strip().partition("\n")[0].rstrip(".")
        raise HeedfulError(
            f"Cannot read {path}: {reason}. If it is damaged, delete it and fetch it again."
        ) from error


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
    """The checkpoint's folder. The Hub is asked only for what has not been downloaded."""
    folder = Path(os.path.expanduser(name))  # os.path does not raise on impossible names
    if os.path.isdir(folder):
        if revision is not None:
            raise HeedfulError(f"{name} is a folder, which has no revisions to choose from.")
        return folder
    if os.path.lexists(folder):
        raise HeedfulError(f"{name} is a file. Name the folder that holds config.json.")
    import huggingface_hub as hub
    from huggingface_hub import errors

    def wanted(files: Iterable[str]) -> list[str]:
        return _wanted(list(files)) if weights else ["config.json"]

    try:
        if cached := _cached(name, revision, wanted):
            return cached
        files = wanted(hub.list_repo_files(name, revision=revision))
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=files))
    except errors.HFValidationError:
        problem = "There is no such folder."
    except errors.GatedRepoError:
        problem = f"Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    except errors.RevisionNotFoundError:
        problem = f"It has no revision {revision}."
    except errors.RepositoryNotFoundError:
        problem = (
            "It is neither a folder nor a model on the Hub. If it is private, run `hf auth login`."
        )
    except errors.HfHubHTTPError as error:
        problem = f"It is not a folder, and the Hub answered {error.response.status_code}."
    except Exception as error:  # the HTTP library's own, for a network that fails
        problem = f"It is not a folder, and fetching it failed ({error}). Check the connection."
    raise HeedfulError(f"Cannot open the model {name}. {problem}")


def _cached(
    name: str, revision: str | None, wanted: Callable[[Iterable[str]], list[str]]
) -> Path | None:
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    try:
        files = [file.path for file in hub.get_cached_repo_tree(name, revision=revision)]
    except hub.errors.CachedRepoTreeNotFoundError:
        files = _expected(folder)
    return folder if all((folder / file).exists() for file in wanted(files)) else None


def _expected(folder: Path) -> list[str]:
    """What a download by another program, which left no listing, must have to be whole."""
    files = [path.name for path in folder.iterdir()]
    for index in folder.glob("*.index.json"):
        files += read_json(index).get("weight_map", {}).values()
    if not any(name in files for name, _ in WEIGHTS):
        files.append("model.safetensors")
    if not _matching(files, (*_VOCABULARIES, "preprocessor_config.json")):
        files.append("tokenizer.json")
    (architecture, *_) = read_json(folder / "config.json").get("architectures") or ["EncoderModel"]
    if architecture.endswith(("BertModel", "RobertaModel", "EncoderModel")):
        files.append("modules.json")  # a bare encoder may come with its pooling
    return files


def _wanted(files: list[str]) -> list[str]:
    """Settings, one tokenizer and one set of weights, at the top and in numbered modules."""
    folders: dict[PurePosixPath, list[str]] = {}
    for path in map(PurePosixPath, files):
        if len(path.parts) == 1 or (len(path.parts) == 2 and path.parts[0][0].isdigit()):
            folders.setdefault(path.parent, []).append(path.name)
    chosen = []
    for folder, names in folders.items():
        complete = "tokenizer.json" in names and "target.spm" not in names  # Marian needs two
        vocabulary = () if complete else _VOCABULARIES
        weights = next((pair for pair in WEIGHTS if pair[0] in names), ())
        patterns = (*_SETTINGS, *_TOKENS, *vocabulary, *weights)
        chosen += [str(folder / name) for name in _matching(names, patterns)]
    return chosen


def _matching(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
