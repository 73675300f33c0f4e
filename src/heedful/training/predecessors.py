"""The recipe for the recurrent and convolutional translators, beside the Transformer's."""

from dataclasses import replace

from heedful.training import recipes
from heedful.training.choices import Choices
from heedful.training.recipes import Plan, Size, Speed

_ONLY_IN_A_TRANSFORMER = ("heads", "feed_forward", "positions", "pre_norm", "residual", "score")


def from_nothing(task: str, choices: Choices, size: Size, speed: Speed) -> Plan:
    """About as many weights as the Transformer would get, spent as each architecture needs."""
    usual = recipes.from_nothing(task, replace(choices, width=None, layers=None), size, speed)
    width, layers = usual["width"], usual["layers"]
    plan = {name: value for name, value in usual.items() if name not in _ONLY_IN_A_TRANSFORMER}
    if choices.architecture == "conv":  # it sees further only by being deeper
        # The paper's dot product relies on small embeddings. With ours it would start saturated.
        plan |= {"layers": layers + 1, "kernel": 3, "score": "scaled-dot"}
    else:  # each layer is another pass along the sentence, so they are few and wide
        plan |= {"width": 32 * round(width * 1.5 / 32), "layers": max(1, layers // 3)}
        plan["cell"] = "lstm"
    if choices.architecture == "lstm-attention":
        plan["score"] = "additive"
    for rate in ("learning_rate", "muon_rate"):  # they fall with √width, as the Transformer's do
        plan[rate] *= (plan["width"] / (choices.width or plan["width"])) ** 0.5
    return plan | choices.given()
