"""Everything that distinguishes one Transformer from another."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from heedful import limits
from heedful.errors import HeedfulError, require_choice, require_count

Positions = Literal["sinusoidal", "learned", "rotary", "relative", "xl", "none"]
Score = Literal["dot", "cosine", "additive", "location", "general"]
Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "tanh"]
Task = Literal["generate", "fill", "classify", "tag", "answer"]


@dataclass(frozen=True, kw_only=True)
class Config:
    """The defaults are the base model of "Attention Is All You Need"."""

    vocabulary: int = 37_000
    width: int = 512
    heads: int = 8
    head_width: int | None = None  # width / heads if not given
    key_heads: int | None = None  # if fewer, groups of heads share their keys and values
    feed_forward: int = 2048
    encoder_layers: int = 6  # 0 for a decoder-only model
    decoder_layers: int = 6  # 0 for an encoder-only model; with neither, plain word vectors
    bottleneck: bool = False  # the decoder sees only the mean of the encoder's states
    context: int = 512  # the longest sequence that one stack reads

    # Where the decoder differs from the encoder. A vocabulary of its own has its own embeddings.
    decoder_vocabulary: int | None = None
    decoder_heads: int | None = None
    decoder_feed_forward: int | None = None

    positions: Positions = "sinusoidal"
    position_offset: int = 0  # unused rows at the start of a learned table
    relative_buckets: int = 32
    relative_distance: int = 128  # tokens further apart than this share a bucket
    rotary_base: float = 10_000.0
    segments: int = 0  # learned vectors that tell the two texts of a pair apart
    scale_embeddings: bool = True  # by √width
    embedding_norm: bool = False

    # A model with a patch size reads square images instead of tokens.
    patch_size: int | None = None
    image_size: int = 224
    channels: int = 3

    residual: bool = True
    pre_norm: bool = False
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: float = 1e-5
    bias: bool = True  # in the blocks' linear layers
    attention_bias: bool | None = None  # if attention differs in that from the feed-forward layer
    score: Score = "dot"
    window: int | None = None  # attend only this far from a token's own position
    scale_scores: bool = True  # by 1 / √head_width
    scale_scores_by_depth: bool = False  # and by 1 / the block's number
    activation: Activation = "relu"
    gated: bool = False
    dropout: float = 0.1

    task: Task | None = "generate"  # what the head predicts; None for no head
    labels: tuple[str, ...] = ()  # for "classify" and "tag"
    summary: Literal["first", "last"] = "first"  # the token of an encoder that "classify" reads
    head_activation: Activation | None = None  # gives the head a hidden layer
    tied: bool = True  # the output layer shares the embeddings' weights
    output_bias: bool = False
    scale_output: bool = False  # by 1 / √width, before the output layer

    def __post_init__(self) -> None:
        limits.require_sizes(vars(self))
        for name in ("vocabulary", "width", "heads", "feed_forward", "context"):
            require_count(name, getattr(self, name))
        for name in ("encoder_layers", "decoder_layers", "segments"):
            require_count(name, getattr(self, name), least=0)
        require_choice("positions", self.positions, get_args(Positions))
        require_choice("activation", self.activation, get_args(Activation))
        require_choice("head_activation", self.head_activation, (*get_args(Activation), None))
        require_choice("score", self.score, get_args(Score))
        for name in ("head_width", "key_heads", "window", "patch_size"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        require_count("relative_buckets", self.relative_buckets, least=4)
        require_count("relative_distance", self.relative_distance, self.relative_buckets // 2 + 1)
        if not 0 <= self.dropout < 1:
            raise HeedfulError(f"dropout must be at least 0 and below 1, not {self.dropout}.")
        require_choice("summary", self.summary, ("first", "last"))
        require_choice("norm", self.norm, ("layer", "rms"))
        require_choice("task", self.task, (*get_args(Task), None))
        if self.head_width is None and self.width % self.heads:
            raise HeedfulError(f"A width of {self.width} does not divide into {self.heads} heads.")
        if self.heads % (self.key_heads or 1):
            raise HeedfulError(f"{self.heads} heads do not divide into {self.key_heads} groups.")
        if self.positions == "xl" and (self.decoder_layers or self.score != "dot"):
            raise HeedfulError("XLNet's positions are for an encoder with dot-product scores.")
        if self.positions == "rotary" and self.head_size % 2:
            raise HeedfulError("Rotary positions need heads of even width.")
        if self.task in ("classify", "tag") and not self.labels:
            raise HeedfulError(f"A model that is to {self.task} needs labels.")

    @property
    def head_size(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def summary_row(self) -> int:
        """The token that speaks for a whole text. A decoder's last has seen all the others."""
        return -1 if self.decoder_layers or self.summary == "last" else 0

    @property
    def predicts_tokens(self) -> bool:
        return self.task in ("generate", "fill")

    @property
    def outputs(self) -> int:
        """The number of scores that the head gives."""
        if self.predicts_tokens:
            return self.decoder_vocabulary or self.vocabulary
        return 2 if self.task == "answer" else len(self.labels)  # an answer's start and end

    def for_decoder(self) -> "Config":
        return replace(
            self,
            heads=self.decoder_heads or self.heads,
            feed_forward=self.decoder_feed_forward or self.feed_forward,
        )


def _gpt2(layers: int, width: int) -> Config:
    return Config(
        vocabulary=50_257,
        width=width,
        heads=width // 64,
        feed_forward=4 * width,
        encoder_layers=0,
        decoder_layers=layers,
        context=1024,
        positions="learned",
        scale_embeddings=False,
        pre_norm=True,
        activation="gelu_tanh",
    )


def _bert(layers: int, width: int) -> Config:
    return Config(
        vocabulary=30_522,
        width=width,
        heads=width // 64,
        feed_forward=4 * width,
        encoder_layers=layers,
        decoder_layers=0,
        positions="learned",
        segments=2,
        scale_embeddings=False,
        embedding_norm=True,
        norm_epsilon=1e-12,
        activation="gelu",
        task="fill",
        head_activation="gelu",
        output_bias=True,
    )


PRESETS = {
    "transformer-base": Config(),
    "transformer-big": Config(width=1024, heads=16, feed_forward=4096, dropout=0.3),
    "gpt2": _gpt2(12, 768),
    "gpt2-medium": _gpt2(24, 1024),
    "gpt2-large": _gpt2(36, 1280),
    "gpt2-xl": _gpt2(48, 1600),
    "bert-base": _bert(12, 768),
    "bert-large": _bert(24, 1024),
}
