"""Every choice that a run makes. The docstring is the help text; importing it needs no PyTorch."""

import math
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any, Literal, get_args, get_origin

from heedful.errors import HeedfulError, require_choice, require_count

BUDGET = ("minutes", "steps", "epochs")
_BLOCKS = ("heads", "feed_forward", "positions", "pre_norm", "residual")  # only a Transformer's
SHAPE = ("architecture", "width", "layers", "decoder_layers", *_BLOCKS, "score", "window")
WORD_TASKS = ("cbow", "skip-gram")
_WITH_TWO_STACKS = ("translate", "gap-sentences", "neighbours")
_TEACHABLE = ("translate", "lm", "mlm", "classify", "tag", "answer")
_NOT_FOR_WORDS = (*(name for name in SHAPE if name not in ("width", "window")), "preset", "recipe")
_NOT_FOR_WORDS += ("tokenizer", "vectors", "lora", "dropout", "optimizer", "label_smoothing")
_NOT_FOR_WORDS += ("precision", "shard", "gflops")


@dataclass(frozen=True, kw_only=True)
class Choices:
    """
    Parameters
    ----------
    minutes
        Train for this long. Without a budget, the recipe sets one from the size of the data.
    steps
        Train for this many updates.
    epochs
        Train for this many passes over the data.
    gflops
        With --minutes, size the model for a machine this fast, instead of testing this one.
    base
        Fine-tune this checkpoint. Without it, training starts from nothing.
    teacher
        Distil this trained model into a student with half its layers, or with --layers.
    vectors
        Start the embeddings from this file of word vectors, in word2vec's text format.
    lora
        Train only low-rank changes to the base's matrices, and merge them in when saving.
    lora_rank
        The rank of those changes; 8 unless given.
    freeze
        Train only the head, on features that are computed once.
    recipe
        modern (the default), or the paper's classic.
    architecture
        transformer (the default), or for translate one of its predecessors.
    cell
        The cell of lstm and lstm-attention; lstm unless given.
    kernel
        The number of tokens that one of conv's convolutions reads; 3 unless given.
    preset
        Take the shape of transformer-base, gpt2, bert-base or another preset.
    seed
        Sets the first weights, the order of the data and dropout.
    tokenizer
        bpe (the default) or char. Either can write any character.
    vocabulary
        The number of subwords to learn, or for word vectors the most words.
    context
        The most tokens that the model reads at once.
    width
        The size of a token's vector.
    layers
        The number of layers in each stack.
    decoder_layers
        The number in a translator's decoder, if it differs.
    heads
        The number of attention heads.
    feed_forward
        The width of the feed-forward layer.
    positions
        How the model knows where a token stands.
    pre_norm
        Normalise before each sublayer; --no-pre-norm does it after, as in the paper.
    residual
        --no-residual leaves out the connections that go around each sublayer.
    score
        How attention rates a key for a query.
    window
        Attend only to tokens at most this far away. For word vectors, the reach of a context; 5.
    dropout
        The share of activations that is zeroed.
    batch_size
        Examples in one update, over all processes.
    accumulate
        Compute each update in at least this many parts, to save memory.
    optimizer
        muon updates the blocks' matrices with Muon, and the rest with AdamW.
    learning_rate
        AdamW's highest rate.
    muon_rate
        Muon's highest rate.
    weight_decay
        On matrices, in proportion to the rate.
    warmup
        The number of steps over which the rates rise.
    label_smoothing
        The share of each target's probability that is spread over the vocabulary.
    next_sentence
        With mlm, also predict whether one passage follows another, as BERT does.
    precision
        mixed multiplies in bfloat16. It is the default where the hardware has that.
    shard
        Under torchrun, divide the model between the processes, with FSDP2.
    validations
        How many times to validate.
    """

    minutes: float | None = None
    steps: int | None = None
    epochs: float | None = None
    gflops: float | None = None
    base: str | None = None
    teacher: str | None = None
    vectors: str | None = None
    lora: bool | None = None
    lora_rank: int | None = None
    freeze: bool | None = None
    recipe: Literal["modern", "classic"] | None = None
    architecture: Literal["transformer", "lstm", "lstm-attention", "conv"] | None = None
    cell: Literal["rnn", "gru", "lstm"] | None = None
    kernel: int | None = None
    preset: str | None = None
    seed: int | None = None
    tokenizer: Literal["bpe", "char"] | None = None
    vocabulary: int | None = None
    context: int | None = None
    width: int | None = None
    layers: int | None = None
    decoder_layers: int | None = None
    heads: int | None = None
    feed_forward: int | None = None
    positions: Literal["sinusoidal", "learned", "rotary", "relative", "none"] | None = None
    pre_norm: bool | None = None
    residual: bool | None = None
    score: Literal["cosine", "additive", "location", "general", "dot", "scaled-dot"] | None = None
    window: int | None = None
    dropout: float | None = None
    batch_size: int | None = None
    accumulate: int | None = None
    optimizer: Literal["muon", "adamw"] | None = None
    learning_rate: float | None = None
    muon_rate: float | None = None
    weight_decay: float | None = None
    warmup: int | None = None
    label_smoothing: float | None = None
    next_sentence: bool | None = None
    precision: Literal["mixed", "float32"] | None = None
    shard: bool | None = None
    validations: int | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def check_values(self) -> None:
        given = self.given()
        for field in fields(self):
            if field.name in given:
                _check_value(field.name, given[field.name], get_args(field.type)[0])
        if given.get("seed", 0) >= 2**63:
            raise HeedfulError("seed must be below 2**63.")

    def check_use(self, task: str) -> None:
        """Refuse options that cannot act in a new run."""
        given = self.given()
        scratch = [*SHAPE, "cell", "kernel", "preset", "tokenizer", "vocabulary", "recipe"]
        scratch += ["gflops", "vectors"]
        inherited = [name for name in scratch if not name.endswith("layers")]
        kind = self.architecture or "transformer"
        if kind != "transformer" and task != "translate":
            raise HeedfulError(f"--architecture {kind} only translates.")
        idle = [
            (scratch, self.base, "with --base, which has its own shape, tokenizer and recipe"),
            ((*_BLOCKS, "preset", "recipe"), kind != "transformer", f"in the architecture {kind}"),
            (
                (*inherited, "base", "lora", "freeze", "next_sentence"),
                self.teacher,
                "with --teacher",
            ),
            (("teacher",), task not in _TEACHABLE, f"for {task}"),
            (_NOT_FOR_WORDS, task in WORD_TASKS, f"for {task}"),
            (("vectors",), self.tokenizer == "char", "with characters for tokens"),
            (("cell",), not kind.startswith("lstm"), f"in the architecture {kind}"),
            (("kernel",), kind != "conv", f"in the architecture {kind}"),
            (("score", "window"), kind == "lstm", "in the architecture lstm: try lstm-attention"),
            (("gflops",), not self.minutes, "without --minutes"),
            (("lora", "lora_rank", "freeze"), not self.base, "without --base"),
            (("lora", "lora_rank", "shard", "dropout"), self.freeze, "with --freeze"),
            (("lora_rank",), not self.lora, "without --lora"),
            (("freeze",), task not in ("classify", "tag", "answer"), f"for {task}"),
            (("vocabulary",), self.tokenizer == "char", "with characters for tokens"),
            (("next_sentence",), task != "mlm", f"for {task}"),
            (("decoder_layers",), task not in _WITH_TWO_STACKS, f"for {task}"),
            (("label_smoothing",), task in ("answer", "sentence-order"), f"for {task}"),
            (
                ("preset",),
                self.recipe == "classic" and "transformer" not in str(self.preset),
                "with classic",
            ),
        ]
        for names, applies, when in idle:
            for name in names:
                if applies and (name in given if name in SHAPE else given.get(name)):
                    raise HeedfulError(f"--{name.replace('_', '-')} cannot act {when}.")
        if self.optimizer == "muon" and (self.shard or self.lora or self.freeze):
            raise HeedfulError("Muon needs whole matrices, so not --shard, --lora or --freeze.")


def budget_of(options: dict[str, Any]) -> str:
    return " or ".join(f"{options[key]:g} {key}" for key in BUDGET if key in options)


def _check_value(name: str, value: Any, kind: Any) -> None:
    if get_origin(kind) is Literal:
        require_choice(name, value, get_args(kind))
    elif kind is int:
        require_count(
            name, value, {"seed": 0, "warmup": 0, "context": 8, "vocabulary": 260}.get(name, 1)
        )
    elif kind is float:
        share = name in ("dropout", "label_smoothing", "weight_decay")
        if not isinstance(value, Real) or not (0 <= value < 1 if share else 0 < value < math.inf):  # type: ignore[operator]
            wanted = "at least 0 and below 1" if share else "above 0"
            raise HeedfulError(f"{name} must be a number {wanted}, not {value!r}.")
    elif not isinstance(value, kind):
        raise HeedfulError(f"{name} must be a {kind.__name__}, not {value!r}.")
