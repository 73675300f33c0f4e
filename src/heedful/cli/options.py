"""Groups of options that several commands take. Their docstrings are the help text."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

import heedful
from heedful.data.rows import suffix

if TYPE_CHECKING:
    from heedful.checkpoints.model import Model


@Parameter(name="*", group=Group("Input and output", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Files:
    """
    Parameters
    ----------
    input
        Read this file. Without it or a text, read standard input.
    output
        Write to this file, which is replaced only when the job has succeeded.
    whole
        Take the whole input as one item.
    encoding
        The encoding of the input. Output is UTF-8.
    json
        Write every field of the results, as JSON Lines.
    quiet
        Show no progress bar.
    """

    input: Annotated[Path | None, Parameter(alias="-i", allow_leading_hyphen=True)] = None
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None
    whole: bool = False
    encoding: str = "utf-8"
    json: bool = False
    quiet: Annotated[bool, Parameter(alias="-q")] = False

    @property
    def target(self) -> Path | None:
        """None for standard output."""
        return None if self.output == Path("-") else self.output

    @property
    def kind(self) -> str:
        """The output's suffix, which decides its form."""
        return suffix(self.output) if self.output else ""


@Parameter(name="*", group=Group("Model", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Running:
    """
    Parameters
    ----------
    model
        A Hugging Face name or a folder.
    precision
        int8 is faster on a CPU, and very nearly as exact. bfloat16 is faster on a GPU.
    device
        auto, cpu, cuda or any other PyTorch device.
    threads
        By default one for each core, within a container's quota.
    revision
        A branch, tag or commit on the Hub.
    batch_size
        The most items to work on at once. Results do not depend on it.
    """

    model: Annotated[str | None, Parameter(alias="-m")] = None
    precision: Literal["float32", "int8", "bfloat16"] = "float32"
    device: str = "auto"
    threads: int | None = None
    revision: str | None = None
    batch_size: int | None = None

    def load(self, default: str) -> "Model":
        return heedful.load(
            default if self.model is None else self.model,
            precision=self.precision,
            device=self.device,
            threads=self.threads,
            revision=self.revision,
        )


@Parameter(name="*", group=Group("Decoding (defaults come from the checkpoint)", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Decoding:
    """
    Parameters
    ----------
    max_tokens
        Write at most this many tokens.
    min_tokens
        Do not end before this many tokens.
    beam
        The number of hypotheses to keep; 1 is greedy search.
    n_best
        Give this many results for each item, separated by tabs.
    length_penalty
        Above 0, beam search favours longer results.
    temperature
        Above 0, sample; 0 takes the likeliest token.
    top_k
        Sample from only this many tokens.
    top_p
        Sample from the fewest tokens that hold this much probability.
    seed
        Make sampling repeatable.
    repetition_penalty
        Above 1, tokens that have already occurred are less likely.
    no_repeat_ngram
        Never write the same run of this many tokens twice.
    stop
        End before this string. May be given more than once.
    """

    max_tokens: int | None = None
    min_tokens: int | None = None
    beam: int | None = None
    n_best: int | None = None
    length_penalty: float | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    repetition_penalty: float | None = None
    no_repeat_ngram: int | None = None
    stop: list[str] | None = None
