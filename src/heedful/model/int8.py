"""Running a model with 8-bit weights on the CPU."""

from torch import Tensor, nn

from heedful import kernels
from heedful.model.layers import Linear
from heedful.model.transformer import Transformer

_EXACT = 8  # the best scores of the output layer that are recomputed with all 12 bits


class Int8Linear(nn.Module):
    """Stands in for a `Linear`, for inference only."""

    def __init__(self, linear: Linear, matrix: kernels.Int8Matrix) -> None:
        super().__init__()
        self.matrix, self.bias, self.activation = matrix, linear.bias, linear.activation

    def forward(self, x: Tensor) -> Tensor:
        return kernels.linear_int8(x, self.matrix, self.bias, self.activation)

    def extra_repr(self) -> str:
        return f"{self.matrix.depth}, {self.matrix.width}"


class Int8Output(Int8Linear):
    """The output layer, where rounding decides words: 8 bits only find the candidates."""

    matrix: kernels.Int8Table

    def forward(self, x: Tensor) -> Tensor:
        scores = super().forward(x)
        kernels.rescore(scores, x, self.matrix, self.bias, _EXACT)
        return scores


class Int8Embedding(nn.Module):
    """Reads the table of an output layer that it is tied to."""

    def __init__(self, table: kernels.Int8Table) -> None:
        super().__init__()
        self.table = table

    def forward(self, ids: Tensor) -> Tensor:
        return self.table.look_up(ids.flatten()).view(*ids.shape, self.table.depth)


def quantize(model: Transformer, release: kernels.Release = lambda _: None) -> Transformer:
    """Replace the blocks' linear layers and the output layer over the vocabulary, in place."""
    for layer in model.modules():  # small views would keep large pages of the file in memory
        for name, x in layer.named_parameters(recurse=False):
            if x.numel() <= 2**20 and not (isinstance(layer, Linear) and name == "weight"):
                x.data = x.data.clone()
    if model.config.predicts_tokens and isinstance(output := model.head.output, Linear):
        table = kernels.Int8Table(output.weight, release)
        model.head.set_submodule("output", Int8Output(output, table))
        for name in ("embedding", "decoder_embedding"):
            if getattr(model, name).weight is output.weight:
                setattr(model, name, Int8Embedding(table))
    for name in [name for name, _ in model.named_modules() if ".blocks." in name]:
        if isinstance(layer := model.get_submodule(name), Linear):
            model.set_submodule(name, Int8Linear(layer, kernels.Int8Matrix(layer.weight, release)))
    for parameter in model.parameters():
        parameter.data = parameter.data.float().contiguous()
    if model.config.head_size % kernels.MULTIPLE == 0:
        model.cache_dtype = kernels.COMPACT
    return model.train(model.training)
