"""The checkpoint families. Each is data: a translation of its config, and weight names."""

from typing import Any

from heedful.checkpoints.families import (
    bart,
    bert,
    distilbert,
    gpt2,
    llama,
    marian,
    pegasus,
    roberta,
    t5,
    vit,
    xlnet,
)
from heedful.checkpoints.families.family import Family
from heedful.errors import HeedfulError

FAMILIES = {
    "bart": bart.FAMILY,
    "bert": bert.FAMILY,
    "distilbert": distilbert.FAMILY,
    "gpt2": gpt2.FAMILY,
    "llama": llama.FAMILY,
    "marian": marian.FAMILY,
    "pegasus": pegasus.FAMILY,
    "roberta": roberta.FAMILY,
    "t5": t5.FAMILY,
    "vit": vit.FAMILY,
    "xlm-roberta": roberta.MULTILINGUAL,
    "xlnet": xlnet.FAMILY,
}


def family_of(settings: dict[str, Any]) -> Family:
    kind = settings.get("model_type")
    if kind is None:  # the oldest configs name only a class
        named = str(settings.get("architectures")).lower()
        kind = next((key for key in FAMILIES if f"'{key.replace('-', '')}" in named), None)
    if kind not in FAMILIES:
        raise HeedfulError(
            f"The model_type {kind!r} is not implemented. Heedful loads {', '.join(FAMILIES)}."
        )
    return FAMILIES[kind]
