"""Running a model with 8-bit weights on the CPU."""

from torch import Tensor, nn

from heedful import kernels
from heedful.model.layers import Linear
from heedful.model.transformer import Transformer

_EXACT = 8  # the best scores of the output layer that are recomputed in float32


class Int8Linear(nn.Module):
    """Stands in for a `Linear`, for inference only."""

    def __init__(self, linear: Linear, standardise: bool = False) -> None:
        super().__init__()
        self.matrix = kernels.Int8Matrix(linear.weight, standardise)
        self.bias, self.activation = linear.bias, linear.activation

    def forward(self, x: Tensor) -> Tensor:
        return kernels.linear_int8(x, self.matrix, self.bias, self.activation)

    def extra_repr(self) -> str:
        return f"{self.matrix.depth}, {self.matrix.width}"


class Int8Output(Int8Linear):
    """The output layer, where rounding decides words: 8 bits only find the candidates."""

    def __init__(self, linear: Linear) -> None:
        super().__init__(linear, standardise=True)
        self.weight = linear.weight

    def forward(self, x: Tensor) -> Tensor:
        scores = super().forward(x)
        kernels.rescore(scores, x, self.weight, self.bias, _EXACT)
        return scores


def quantize(model: Transformer) -> Transformer:
    """Replace the blocks' linear layers and the output layer over the vocabulary, in place."""
    for name in [name for name, _ in model.named_modules() if ".blocks." in name]:
        if isinstance(layer := model.get_submodule(name), Linear):
            model.set_submodule(name, Int8Linear(layer))
    if model.config.predicts_tokens and isinstance(model.head.output, Linear):
        model.head.set_submodule("output", Int8Output(model.head.output))
    return model
