"""Getting a checkpoint's files from the Hugging Face Hub, or from what it has sent before."""

import errno
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

import huggingface_hub as hub
from huggingface_hub import constants, errors

from heedful.checkpoints.families import family_of
from heedful.checkpoints.files import TOKENS, WEIGHTS, brief, read_json, reading
from heedful.errors import HeedfulError

Wanted = Callable[[Iterable[str]], list[str]]  # from a model's files to those that are needed

_VOCABULARIES = ("vocab.txt", "*vocab.json", "merges.txt", "*.model", "*.spm")
_DESCRIPTIONS = ("config.json", "heedful.json")
_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR)
_SETTINGS = ("*config.json", "heedful.json", "config_sentence_transformers.json", "modules.json")


def download(name: str, revision: str | None, weights: bool) -> Path:
    """The checkpoint's folder in the cache. The Hub is asked only for what is not there."""

    def wanted(files: Iterable[str]) -> list[str]:
        return _wanted(list(files)) if weights else [f for f in files if f in _DESCRIPTIONS]

    try:
        return _cached(name, revision, wanted) or _fetched(name, revision, wanted)
    except HeedfulError:
        raise
    except Exception as error:  # the Hub's, the HTTP library's or the disk's
        problem = _problem(error, name, revision)
    raise HeedfulError(f"Cannot open the model {name}. {problem}")


def _problem(error: Exception, name: str, revision: str | None) -> str:
    """What went wrong in fetching a model, and what to do next."""
    while isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # type: ignore[assignment]
    if isinstance(error, errors.HFValidationError):
        return "There is no such folder. Check the path."
    if isinstance(error, errors.GatedRepoError):
        return f"Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"It has no revision {revision}. Check --revision, or leave it out."
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            "It is neither a folder nor a model on the Hub. Check its spelling, or if it is "
            "private, run `hf auth login`."
        )
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        step = "Check your access with `hf auth login`" if status < 404 else "Try again later"
        return f"It is not a folder, and the Hub answered {status}. {step}, or name another model."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "It is not a folder, and has not been downloaded. Unset HF_HUB_OFFLINE to fetch it."
    if isinstance(error, OSError) and error.errno in _DISK:
        return (
            f"It cannot be stored in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Make room there, or set HF_HOME to another folder."
        )
    return (
        f"It is not a folder, and fetching it failed ({brief(error)}). "
        "Check the connection and try again, or name a folder that holds the model."
    )


def _fetched(name: str, revision: str | None, wanted: Wanted) -> Path:
    """A model that would be refused is refused before its weights are downloaded."""
    # Unlike the other ways to list files, this one gives up on a network that does not answer.
    found = hub.model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    files = wanted(file.rfilename for file in found.siblings or ())
    if not any(PurePosixPath(file).name in _DESCRIPTIONS for file in files):
        raise HeedfulError(
            f"{name} has no config.json, so it may be an adapter or in another format, such as "
            "GGUF. Name the model that it was made from."
        )
    if "config.json" in files and not _matching(files, ("0_*/config.json", "heedful.json")):
        path = Path(hub.hf_hub_download(name, "config.json", revision=revision))
        with reading(path):
            family_of(settings := read_json(path)).translate(settings)
    return Path(hub.snapshot_download(name, revision=revision, allow_patterns=files))


def _cached(name: str, revision: str | None, wanted: Wanted) -> Path | None:
    found = (hub.try_to_load_from_cache(name, file, revision=revision) for file in _DESCRIPTIONS)
    if not (config := next((path for path in found if isinstance(path, str)), None)):
        return None
    folder = Path(config).parent
    try:
        files = [file.path for file in hub.get_cached_repo_tree(name, revision=revision)]
    except errors.CachedRepoTreeNotFoundError:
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
        patterns = (*_SETTINGS, *TOKENS, *vocabulary, *weights)
        chosen += [str(folder / name) for name in _matching(names, patterns)]
    return chosen


def _matching(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
