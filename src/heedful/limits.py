"""How large an input may be. Past a limit the answer is a message, before any memory is spent.

Each lies well above the largest real case that its comment names. docs/limits.md states them.
"""

from collections.abc import Mapping, Sized
from numbers import Real

from heedful.errors import HeedfulError, require_count

LINE = 200_000_000  # characters in a line of training data; text8 is one line of half that
TEXT = 20_000_000  # characters in one item of a job, or one cell; a very long novel has 3 million
SENTENCE = 100_000  # tagged words; a file without empty lines would be one sentence
BEAM = 1_000  # reranking keeps a hundred or two
THREADS = 1_024  # the largest servers have 768; a team that cannot be started ends the process
INSPECTED = 2_048  # tokens; twice the context of GPT-2
TRACED = 2**28  # attention weights in one trace; GPT-2 on its whole context has 151 million

CONFIG = {  # what a checkpoint, or the options of training, may ask for
    **dict.fromkeys(("vocabulary", "decoder_vocabulary"), 2**22),  # XLM-V has 900,000
    **dict.fromkeys(("width", "head_width"), 2**16),  # GPT-3 has 12,288
    **dict.fromkeys(("feed_forward", "decoder_feed_forward"), 2**20),  # T5-11B has 65,536
    **dict.fromkeys(("heads", "decoder_heads", "key_heads"), 2**10),  # T5-11B has 128
    **dict.fromkeys(("encoder_layers", "decoder_layers"), 2**10),  # GPT-3 has 96
    **dict.fromkeys(("context", "window"), 2**24),
    **dict.fromkeys(("relative_buckets", "relative_distance"), 2**16),  # T5 has 32 and 128
    **dict.fromkeys(("segments", "position_offset"), 2**16),
    **dict.fromkeys(("image_size", "patch_size"), 2**13),
    "labels": 2**20,  # ImageNet-21k has 21,843
}


def require_within(what: str, size: int, most: int, advice: str = "") -> None:
    """As in: require_within("The beam", beam, BEAM)"""
    if size > most:
        raise HeedfulError(f"{what} is {size:,}, but the limit is {most:,}. {advice}".strip())


def require_sizes(config: Mapping[str, object]) -> None:
    """Refuse those fields of a model's config that are past their limits."""
    for name, most in CONFIG.items():
        value = config.get(name)
        size = len(value) if isinstance(value, Sized) else value
        if isinstance(size, Real) and not size <= most:
            raise HeedfulError(
                f"The size of the model's {name} is {size}, but the limit is {most:,}. "
                "Check the checkpoint's config, or the option that sets it."
            )


def require_threads(threads: int | None) -> None:
    if threads is not None:
        require_count("threads", threads)
        require_within("threads", threads, THREADS)


def require_text(what: str, characters: int) -> None:
    """Refuse one item of a job that is longer than `TEXT`."""
    if characters > TEXT:
        raise HeedfulError(
            f"{what} is longer than the limit of {TEXT:,} characters. Cut it into several."
        )
