"""The choices that a user leaves open, from the size of the data and the budget."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch

from heedful.model import PRESETS, Config
from heedful.training.choices import BUDGET, Choices

Plan = dict[str, Any]  # a value for every choice that acts in a run

# Widths and depths, each with about half as many weights again as the last.
_SHAPES = [(64, 2), (96, 2), (128, 2), (128, 3), (160, 3), (192, 3), (192, 4), (256, 4), (256, 6)]
_SHAPES += [(320, 6), (384, 6), (512, 6), (512, 8), (640, 10), (768, 12), (1024, 16), (1024, 24)]
_TOKENS_PER_WEIGHT = 9  # where a fixed amount of arithmetic goes furthest


@dataclass(frozen=True)
class Size:
    examples: int
    tokens: int  # that pass through one stack in an epoch
    valid_tokens: int
    stacks: int


@dataclass(frozen=True)
class Speed:
    flops: float = 1.0  # of a large product, over all processes
    overhead: float = 0.0  # the width at which the rest of a step takes as long as its products

    def tokens_per_second(self, width: int, layers: int) -> float:
        return self.flops * width / (width + self.overhead) / (6 * _weights(width, layers))


def vocabulary_for(characters: int) -> int:
    """It grows as a language's does, with the square root of the text."""
    return min(32_000, max(512, 64 * round(math.sqrt(characters) / 32)))


def precision_for(device: torch.device) -> str:
    if device.type == "cuda":
        return "mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "mixed" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


def measure_speed(
    device: torch.device, precision: str, processes: int, gflops: float | None = None
) -> Speed:
    overhead = 4000 if device.type != "cpu" else 650 if precision == "mixed" else 150
    if gflops:
        return Speed(gflops * 1e9, overhead)
    dtype = torch.bfloat16 if precision == "mixed" else torch.float32
    size = 512 if device.type == "cpu" else 4096
    x, times = torch.ones(size, size, device=device, dtype=dtype), []
    for _ in range(12):
        start = time.perf_counter()
        (x @ x)[0, 0].item()
        times.append(time.perf_counter() - start)
    return Speed(processes * 2 * size**3 / min(times), overhead)


def from_nothing(task: str, choices: Choices, size: Size, speed: Speed) -> Plan:
    """Size the model by the tokens that the budget lets it see, and dropout by the repetitions."""
    given = choices.given()
    if not given.keys() & BUDGET:
        given["epochs"] = min(40, max(1, round(16 * (5e5 / size.tokens) ** 0.4)))
    per_example, steps = size.tokens / size.examples, given.get("steps", math.inf)
    per_step = min(max(1024, steps / 2), max(4 * per_example, size.tokens / 8))
    if choices.batch_size:
        per_step = min(choices.batch_size * per_example, size.tokens)

    def tokens_seen(width: int, layers: int) -> float:
        timed = given.get("minutes", math.inf) * 60 * speed.tokens_per_second(width, layers)
        return min(
            timed / size.stacks, given.get("epochs", math.inf) * size.tokens, steps * per_step
        )

    def misfit(shape: tuple[int, int]) -> float:
        wanted = min(tokens_seen(*shape) / _TOKENS_PER_WEIGHT, 4 * size.tokens)
        return abs(math.log(_weights(*shape) / wanted))

    shape = dict(zip(("width", "layers"), min(_SHAPES, key=misfit), strict=True))
    if choices.preset:
        shape = _shape_of(PRESETS[choices.preset])
    width, layers = ((shape | given)[key] for key in ("width", "layers"))
    seen = tokens_seen(width, layers)
    epochs = seen / size.tokens
    batch = max(1536, 0.75 * math.sqrt(seen)) if math.isinf(steps) else per_step
    batch_size = given.get("batch_size", max(4, round(min(batch, size.tokens / 8) / per_example)))
    head = next((n for n in ((64, 32) if width >= 384 else (32,)) if width % n == 0), width)
    stride = (128 / width) ** 0.5 * (2 if epochs < 4 else 1)  # long, if nothing can be overfitted
    plan: Plan = {
        "recipe": "modern",
        "architecture": "transformer",
        "heads": width // head,
        "feed_forward": 3 * width,
        "positions": "rotary",
        "pre_norm": True,
        "residual": True,
        "score": "scaled-dot",
        "dropout": round(min(0.3, max(0.0, 0.07 * math.log2(epochs / 4))), 2),
        "batch_size": batch_size,
        "optimizer": "adamw" if choices.shard else "muon",
        "learning_rate": 0.004 * stride,
        "muon_rate": 0.015 * stride,
        "weight_decay": 0.05,
        "warmup": 10,
        "label_smoothing": 0.1 if task == "translate" else 0.0,
        "validations": _validations(seen, size, 10),
    }
    if choices.minutes:
        plan["gflops"] = speed.flops / 1e9
    if choices.recipe == "classic" or given.get("optimizer", plan["optimizer"]) == "adamw":
        warmup = min(4000, max(10, round(0.15 * seen / (batch_size * per_example))))
        rate = (width * max(1000, warmup)) ** -0.5  # with 4,000 steps of warm-up, the paper's
        plan |= {"optimizer": "adamw", "warmup": warmup, "learning_rate": rate}
    if choices.recipe == "classic":
        plan |= {"positions": "sinusoidal", "pre_norm": False, "feed_forward": 4 * width}
        plan |= {"dropout": 0.1, "weight_decay": 0.0}
    return plan | shape | given


def word_vectors(choices: Choices, size: Size) -> Plan:
    given = choices.given()
    if not given.keys() & BUDGET:
        given["epochs"] = min(20, max(1, round(10 * (2e5 / size.tokens) ** 0.3)))
    words = min(max(2048, 2 * math.sqrt(size.tokens)), size.tokens / 8)  # in a batch
    return {
        "width": 128,
        "dropout": 0.0,
        "batch_size": max(1, round(words * size.examples / size.tokens)),
        "optimizer": "adamw",
        "learning_rate": 0.005,
        "weight_decay": 0.0,
        "warmup": 10,
        "label_smoothing": 0.0,
        "validations": 5,
    } | given


def fine_tuning(choices: Choices, size: Size, base: Config, pretrained: bool) -> Plan:
    """`pretrained` is false for a small model from here, which takes larger steps."""
    given = choices.given()
    if not given.keys() & BUDGET:
        epochs = min(10, max(1, round(math.sqrt(64_000 / size.examples))))
        given["epochs"] = 5 * epochs if choices.freeze else epochs
    rate = 5e-5 if base.width <= 768 else 2e-5
    if not pretrained or not base.scale_scores:  # T5's weights are an order of magnitude larger
        rate = 3e-4
    if choices.teacher:  # half its blocks are gone, so it has further to go
        rate *= 3
    batch_size = given.get("batch_size", 32 if size.examples >= 2000 else 16)
    passes = min(
        given.get("epochs", math.inf), given.get("steps", math.inf) * batch_size / size.examples
    )
    return {
        "dropout": 0.0 if choices.teacher else base.dropout,
        "batch_size": batch_size,
        "optimizer": "adamw",
        "learning_rate": 1e-3 if choices.freeze else min(1e-3, 10 * rate) if choices.lora else rate,
        "muon_rate": 20 * rate,
        "weight_decay": 0.01,
        "label_smoothing": 0.0,
        "lora_rank": 8,
        "validations": _validations(passes * size.tokens, size, 4),
    } | given


def rate_factor(plan: Plan, step: int, progress: float) -> float:
    """The share of the highest rates for update `step`, from 1, at `progress` from 0 to 1."""
    warmup = plan.get("warmup")
    rising = min(1.0, progress / 0.06 if warmup is None else step / max(1, warmup))
    if plan.get("recipe") == "classic":
        return min(rising, math.sqrt((warmup or 1) / step))
    cooling = 0.94 if plan.get("base") else 0.6  # the last part of the run, down to zero
    return rising * min(1.0, max(0.0, 1 - progress) / cooling)


def _weights(width: int, layers: int) -> int:
    return 10 * width**2 * layers  # in one stack


def _validations(tokens_seen: float, size: Size, most: int) -> int:
    """Few enough to take only a small share of the time."""
    return int(min(most, max(1, tokens_seen / (20 * size.valid_tokens))))


def _shape_of(config: Config) -> Plan:
    names = ("width", "heads", "feed_forward", "positions", "pre_norm", "dropout")
    layers = max(config.encoder_layers, config.decoder_layers)
    return {"layers": layers, **{name: getattr(config, name) for name in names}}
