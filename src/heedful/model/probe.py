"""Named points at which an observer sees the model's activations, and may replace them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

Observer = Callable[[nn.Module, str, Tensor], Tensor]
_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show `observer` what this thread computes. The model goes on with what it returns."""
    earlier = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(earlier)


def observed() -> bool:
    return _observer.get() is not None


def look(module: nn.Module | None, name: str, x: Tensor) -> Tensor:
    observer = _observer.get()
    return x if observer is None or module is None else observer(module, name, x)
