"""What all jobs share: one item or many, and a model by name or already loaded."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from heedful import limits
from heedful.checkpoints.model import Model, load
from heedful.defaults import MODELS
from heedful.errors import HeedfulError
from heedful.model.config import Task

Options = ParamSpec("Options")
Result = TypeVar("Result")
ModelOrName = Model | str | os.PathLike[str] | None
Text = str | tuple[str, str]  # or a pair

_DOES = {
    "generate": "write text",
    "fill": "fill masks",
    "classify": "classify",
    "tag": "tag words",
    "answer": "answer questions",
}


class Job(Generic[Options, Result]):
    """One string gives one result, and an iterable a list. `each` yields them as they are ready."""

    def __init__(
        self, each: Callable[Concatenate[Iterable[Any], Options], Iterator[Result]]
    ) -> None:
        self._each = each
        functools.update_wrapper(self, each)

    @overload
    def __call__(self, text: str, /, *args: Options.args, **options: Options.kwargs) -> Result: ...

    @overload
    def __call__(
        self, texts: Iterable[Any], /, *args: Options.args, **options: Options.kwargs
    ) -> list[Result]: ...

    def __call__(self, texts: Any, /, *args: Options.args, **options: Options.kwargs) -> Any:
        results = list(self.each(texts, *args, **options))
        return results[0] if self.is_single(texts) else results

    def each(
        self, texts: str | Iterable[Any], /, *args: Options.args, **options: Options.kwargs
    ) -> Iterator[Result]:
        """Results in order, reading no further ahead than a batch needs."""
        texts = [texts] if self.is_single(texts) else texts
        if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
            raise HeedfulError(f"Give a string or an iterable of them, not {type(texts).__name__}.")
        try:
            self.__signature__.bind(texts, *args, **options)
        except TypeError as error:
            raise HeedfulError(f"{self._each.__name__}: {error}.") from None
        return self._each(texts, *args, **options)

    def is_single(self, item: object) -> bool:
        return isinstance(item, str)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._each)

    def __reduce__(self) -> str:  # pickled by name, like a function
        return self._each.__name__


def strings(items: Iterable[object]) -> Iterator[str]:
    for number, item in enumerate(items, 1):
        yield checked(item, f"Item {number}")


def strings_or_pairs(items: Iterable[object]) -> Iterator[tuple[str, ...]]:
    for number, item in enumerate(items, 1):
        parts = item if isinstance(item, tuple | list) and len(item) == 2 else [item]
        yield tuple(checked(part, f"Item {number}") for part in parts)


def checked(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise HeedfulError(f"{name} must be a string, not {type(text).__name__}: {text!r:.60}")
    limits.require_text(name, len(text))
    try:
        text.encode()
    except UnicodeError:
        raise HeedfulError(
            f"{name} is not valid Unicode. Check the encoding it was read in."
        ) from None
    return text


def resolve(model: ModelOrName, default: str) -> Model:
    """The last model that was opened by its Hub name is kept, so that a loop does not reload it."""
    if isinstance(model, Model):
        return model
    name = default if model is None else model
    if isinstance(name, str) and not os.path.exists(os.path.expanduser(name)):
        return _remembered(name)
    return load(name)  # a folder's contents may have changed


_remembered = functools.lru_cache(maxsize=1)(load)


def require_task(model: Model, task: Task) -> None:
    """Refuse a model whose head was not trained for the job: its results would be noise."""
    if model.config.task == task:
        return
    has = model.config.task
    found = f"was trained to {_DOES[has]}" if has else "only embeds"
    advice = f"Choose one that has, such as {MODELS[task]}."
    if task in ("classify", "tag", "answer"):
        advice += f" Or train one: `heedful train {task} DATA --base {model.name} --out FOLDER`."
    raise HeedfulError(f"{model.name} has no head to {_DOES[task]}: it {found}. {advice}")
