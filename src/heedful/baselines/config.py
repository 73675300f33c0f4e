"""What a predecessor adds to a `Config`."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from heedful import limits
from heedful.errors import HeedfulError, require_choice, require_count
from heedful.model import Config

Architecture = Literal["lstm", "lstm-attention", "conv"]
CellName = Literal["rnn", "gru", "lstm"]


@dataclass(frozen=True, kw_only=True)
class PredecessorConfig(Config):
    """Of the inherited fields, the sizes, `dropout`, `score`, `window` and the head's act."""

    architecture: Architecture
    cell: CellName = "lstm"  # of the recurrent ones
    kernel: int = 3  # the tokens that one convolution reads
    heads: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("architecture", self.architecture, get_args(Architecture))
        require_choice("cell", self.cell, get_args(CellName))
        require_count("kernel", self.kernel)
        limits.require_within("The kernel", self.kernel, self.context)
        if self.task != "generate" or not (self.encoder_layers and self.decoder_layers):
            raise HeedfulError(f"The architecture {self.architecture} only translates.")
        if self.architecture == "lstm-attention" and self.width % 2:
            raise HeedfulError("lstm-attention needs an even width: half reads in each direction.")

    @classmethod
    def like(cls, config: Config, **changes: Any) -> "PredecessorConfig":
        """With the vocabulary and the head of `config`."""
        positions = "learned" if changes["architecture"] == "conv" else "none"
        return cls(**asdict(config) | dict[str, Any](heads=1, positions=positions) | changes)
