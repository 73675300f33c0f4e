"""What the machine can do at best, and the least time in which it could do a job."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.engines.jobs import BEAM, Job
from heedful import Model
from heedful.kernels import vector
from heedful.kernels.byte_products import BYTE_VECTOR, GROUP, RUN, add_products
from heedful.kernels.pointers import start_of
from heedful.kernels.processor import LANES, REGISTERS
from heedful.kernels.vector import FLOAT_VECTOR, INT_VECTOR

_CHAINS = REGISTERS * 3 // 4  # independent sums, enough to hide an instruction's latency
_MEMORY = 1 << 29  # bytes, far more than any cache holds


@dataclass(frozen=True)
class Limits:
    bandwidth: float  # bytes a second
    float32: float  # operations a second; a multiplication and its addition are two
    int8: float


def best_so_far(threads: int, work: Path) -> Limits:
    """Measure again and keep the highest figures, since a shared machine is often below them."""
    path, found = work / f"limits-{threads}.json", vars(_measure(threads))
    if path.exists():
        found = {key: max(x, found[key]) for key, x in json.loads(path.read_text()).items()}
    path.write_text(json.dumps(found))
    return Limits(**found)


def _measure(threads: int) -> Limits:
    steps, parts = 4_000_000, np.array_split(np.ones(_MEMORY // 4, np.float32), threads)

    def fastest(work: Callable[[int], Any]) -> float:
        times = []
        with ThreadPoolExecutor(threads) as pool:
            for _ in range(12):  # the first compiles
                start = time.perf_counter()
                list(pool.map(work, range(threads)))
                times.append(time.perf_counter() - start)
        return min(times)

    operations = 2 * LANES * _CHAINS * steps * threads
    return Limits(
        _MEMORY / min(fastest(lambda i, n=n: _read(parts[i], n)) for n in (1, 2, 4, 8)),
        operations / fastest(lambda _: _float_peak(steps)),
        operations * GROUP * RUN / fastest(lambda _: _integer_peak(steps)),
    )


def least_seconds(
    job: Job, model: Model, limits: Limits, texts: list[str], outputs: list[Any]
) -> float:
    """The time that the weights' products alone take, at the peak or at the speed of memory.

    Attention, norms and search count for nothing. A decoder multiplies each beam by all its weights
    for each token of the result, and reads them once a step for all the texts of a call. The zeros
    after a ReLU count, although int8 skips them.
    """
    sizes = {n: x.numel() for n, x in model.module.named_parameters() if x.ndim == 2}
    encoder, decoder, memory = (
        sum(size for name, size in sizes.items() if part in name)
        for part in ("encoder.blocks", "decoder.blocks", "cross.key_value")
    )
    head = model.config.outputs * model.config.width if model.config.predicts_tokens else 0
    product, width = 2 / getattr(limits, job.precision), 1 if job.precision == "int8" else 4

    def length(text: str) -> int:
        return len(model.tokenizer.wrap(model.tokenizer.encode(text)).ids)

    first = encoder + memory if encoder else decoder + head * (job.task == "score")
    seconds = product * first * sum(length(job.prefix + text) for text in texts)
    if job.task == "classify":  # the last feed-forward layer is computed for one token of a text
        last = f"encoder.blocks.{model.config.encoder_layers - 1}.feed_forward."
        spared = sum(size for name, size in sizes.items() if last in name)
        seconds -= product * spared * sum(length(text) - 1 for text in texts)
    if job.tokens or job.task == "translate":
        written = [job.tokens or length(output) for output in outputs]
        beam, together = BEAM if encoder else 1, job.together or len(texts)
        for start in range(0, len(texts), together):
            steps = written[start : start + together]
            reading = max(steps) * width / limits.bandwidth
            seconds += (decoder - memory + head) * max(reading, product * beam * sum(steps))
    return seconds


@numba.njit(nogil=True)
def _read(x: np.ndarray, streams: int) -> float:
    """Sum `x`, reading at several places at once, which some processors do faster."""
    floats, each = start_of(x), len(x) // streams
    even = odd = vector.splat(0.0)
    for index in range(0, each - 2 * LANES, 2 * LANES):
        for place in range(index, streams * each, each):
            even += vector.load(floats, place)
            odd += vector.load(floats, place + LANES)
    return vector.total(even + odd)


def _peak(kind: Any, multiply_add: Callable[..., Any]) -> Any:
    """A loop of nothing but `multiply_add`, on sums that stay in registers."""

    @intrinsic
    def loop(_: Any, steps: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            unknown = builder.trunc(arguments[0], vector.I32)  # or the compiler would fold it all
            x = builder.bitcast(vector.repeat(builder, unknown), kind)
            x = builder.sitofp(builder.bitcast(x, INT_VECTOR), kind) if kind is FLOAT_VECTOR else x
            sums = [cgutils.alloca_once_value(builder, kind(n + 1)) for n in range(_CHAINS)]
            with cgutils.for_range(builder, arguments[0]):
                for cell in sums:
                    builder.store(multiply_add(builder, builder.load(cell), x), cell)
            result = INT_VECTOR(None)
            for cell in sums:
                result = builder.xor(result, builder.bitcast(builder.load(cell), INT_VECTOR))
            return builder.bitcast(result, FLOAT_VECTOR)

        return vector.VECTOR(steps), emit

    return numba.njit(nogil=True)(lambda steps: vector.total(loop(steps)))


def _float_step(builder: Any, sums: Any, x: Any) -> Any:
    return vector.call(builder, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, sums, x, sums)


def _integer_step(builder: Any, sums: Any, x: Any) -> Any:
    group = builder.extract_element(x, vector.I32(0))
    groups = [builder.add(group, vector.I32(n)) for n in range(RUN)]
    return add_products(builder, sums, groups, [builder.bitcast(sums, BYTE_VECTOR)] * RUN)


_float_peak, _integer_peak = _peak(FLOAT_VECTOR, _float_step), _peak(INT_VECTOR, _integer_step)
