"""The choices that a user leaves open, from the size of the data and the budget."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch

from heedful.errors import require_choice
from heedful.model import PRESETS, Config
from heedful.training.choices import BUDGET, Choices

Plan = dict[str, Any]  # a value for every choice that acts in a run

# Widths and depths, each about half as large again as the last.
_SHAPES = [(64, 2), (96, 2), (128, 2), (128, 3), (160, 3), (192, 3), (192, 4), (256, 4), (256, 6)]
_SHAPES += [(320, 6), (384, 6), (512, 6), (512, 8), (640, 10), (768, 12), (1024, 16), (1024, 24)]
_TOKENS_PER_WEIGHT = 12  # where a fixed amount of arithmetic goes furthest


@dataclass(frozen=True)
class Size:
    examples: int
    tokens: int  # that pass through one stack in an epoch
    stacks: int


def vocabulary_for(characters: int) -> int:
    """It grows as a language's does, with the square root of the text."""
    return min(32_000, max(512, 64 * round(math.sqrt(characters) / 32)))


def precision_for(device: torch.device) -> str:
    if device.type == "cuda":
        return "mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "mixed" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


def arithmetic_speed(device: torch.device, precision: str) -> float:
    """The FLOP/s that training can expect: a third of what a plain product reaches."""
    dtype = torch.bfloat16 if precision == "mixed" else torch.float32
    x, times = torch.ones(512, 512, device=device, dtype=dtype), []
    for _ in range(12):
        start = time.perf_counter()
        (x @ x)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * 512**3 / min(times) / (3 if precision == "mixed" else 2)


def from_nothing(task: str, choices: Choices, size: Size, speed: float) -> Plan:
    """Size the model by the tokens that the budget lets it see, and dropout by the repetitions."""
    given = choices.given()
    if not given.keys() & BUDGET:
        given["epochs"] = min(40, max(1, round(16 * (5e5 / size.tokens) ** 0.4)))
    per_example = size.tokens / size.examples
    arithmetic = given.get("minutes", math.inf) * 60 * speed / (6 * size.stacks)  # weights × tokens
    steps = given.get("steps", math.inf)
    per_step = given["batch_size"] * per_example if "batch_size" in given else max(1024, steps / 2)
    counted = min(given.get("epochs", math.inf) * size.tokens, steps * per_step)
    affordable = min(counted, math.sqrt(arithmetic * _TOKENS_PER_WEIGHT)) / _TOKENS_PER_WEIGHT
    weights = min(affordable, 4 * size.tokens)
    width, layers = min(_SHAPES, key=lambda s: abs(math.log(10 * s[0] ** 2 * s[1] / weights)))
    shape: Plan = {"width": width, "layers": layers}
    classic = choices.recipe == "classic"
    if choices.preset:
        require_choice("preset", choices.preset, PRESETS)
        shape = _shape_of(PRESETS[choices.preset])
    width, layers = ((shape | given)[key] for key in ("width", "layers"))
    seen = min(counted, arithmetic / (10 * width**2 * layers))
    epochs = seen / size.tokens
    batch = min(0.75 * math.sqrt(seen), size.tokens / 8) if math.isinf(steps) else per_step
    batch_size = given.get("batch_size", min(size.examples, max(4, round(batch / per_example))))
    head = next((n for n in ((64, 32) if width >= 384 else (32,)) if width % n == 0), width)
    plan: Plan = {
        "recipe": "modern",
        "heads": width // head,
        "feed_forward": 3 * width,
        "positions": "rotary",
        "pre_norm": True,
        "dropout": round(min(0.3, max(0.0, 0.07 * math.log2(max(epochs, 1) / 4))), 2),
        "batch_size": batch_size,
        "optimizer": "adamw" if choices.shard else "muon",
        "learning_rate": 0.004 * (128 / width) ** 0.5,
        "muon_rate": 0.015 * (128 / width) ** 0.5,
        "weight_decay": 0.05,
        "warmup": 10,
        "label_smoothing": 0.1 if task == "translate" else 0.0,
        "validations": 10,
    }
    if epochs < 4:  # too few repetitions to overfit, so take long strides
        plan |= {"learning_rate": 2.5 * plan["learning_rate"], "muon_rate": 2 * plan["muon_rate"]}
        plan |= {"weight_decay": 0.0}
    if classic or given.get("optimizer", plan["optimizer"]) == "adamw":
        warmup = min(4000, max(10, round(0.15 * seen / (batch_size * per_example))))
        plan |= {"optimizer": "adamw", "warmup": warmup, "learning_rate": (width * 1000) ** -0.5}
    if classic:  # with 4,000 steps of warm-up, this is the paper's rate
        plan |= {"positions": "sinusoidal", "pre_norm": False, "feed_forward": 4 * width}
        plan |= {"learning_rate": (width * max(1000, plan["warmup"])) ** -0.5}
        plan |= {"dropout": 0.1, "weight_decay": 0.0}
    return plan | shape | given


def fine_tuning(choices: Choices, size: Size, base: Config, pretrained: bool) -> Plan:
    """`pretrained` is false for a small model from here, which takes larger steps."""
    given = choices.given()
    if not given.keys() & BUDGET:
        epochs = min(10, max(1, round(math.sqrt(64_000 / size.examples))))
        given["epochs"] = 5 * epochs if choices.freeze else epochs
    rate = 5e-5 if base.width <= 768 else 2e-5
    if not pretrained or not base.scale_scores:  # T5's weights are an order of magnitude larger
        rate = 3e-4
    return {
        "dropout": base.dropout,
        "batch_size": 32 if size.examples >= 2000 else 16,
        "optimizer": "adamw",
        "learning_rate": 1e-3 if choices.freeze else min(1e-3, 10 * rate) if choices.lora else rate,
        "muon_rate": 20 * rate,
        "weight_decay": 0.01,
        "label_smoothing": 0.0,
        "lora_rank": 8,
        "validations": 4,
    } | given


def rate_factor(plan: Plan, step: int, progress: float) -> float:
    """The share of the highest rates for update `step`, from 1, at `progress` from 0 to 1."""
    warmup = plan.get("warmup")
    rising = min(1.0, progress / 0.06 if warmup is None else step / max(1, warmup))
    if plan.get("recipe") == "classic":
        return min(rising, math.sqrt(max(1, warmup or 1) / step))
    cooling = 0.94 if plan.get("base") else 0.6  # the last part of the run, down to zero
    return rising * min(1.0, max(0.0, 1 - progress) / cooling)


def _shape_of(config: Config) -> Plan:
    names = ("width", "heads", "feed_forward", "positions", "pre_norm", "dropout")
    layers = max(config.encoder_layers, config.decoder_layers)
    return {"layers": layers, **{name: getattr(config, name) for name in names}}
