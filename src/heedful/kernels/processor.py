"""What the processor that the kernels are compiled for can do."""

import platform

import numba
from llvmlite import binding
from numba.core import codegen


def _features() -> list[str]:
    chosen = numba.config.CPU_FEATURES  # set by NUMBA_CPU_FEATURES or NUMBA_CPU_NAME=generic
    if chosen is not None:
        return chosen.split(",")
    apple = binding.get_host_cpu_name().startswith("apple-")  # macOS may list no features
    return codegen.get_host_cpu_features().split(",") + ["+dotprod"] * apple


FEATURES = _features()
LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4
MULTIPLE = 16  # widths that divide by this fill whole vectors on every processor
ARM = platform.machine().lower() in ("arm64", "aarch64")
CONVERTS_HALVES = ARM or "+f16c" in FEATURES
REGISTERS = 32 if LANES == 16 or ARM else 16


def _instruction(*by_lanes: tuple[str, str]) -> str | None:
    feature, name = by_lanes[(4, 8, 16).index(LANES)]
    return name if feature in FEATURES else None


SUM_OF_FOUR = _instruction(  # products of bytes, added to 32 bits
    ("+dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8"),
    ("+avxvnni", "llvm.x86.avx512.vpdpbusd.256"),
    ("+avx512vnni", "llvm.x86.avx512.vpdpbusd.512"),
)
SUM_OF_TWO = _instruction(  # in 16 bits
    ("+ssse3", "llvm.x86.ssse3.pmadd.ub.sw.128"),
    ("+avx2", "llvm.x86.avx2.pmadd.ub.sw"),
    ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512"),
)
