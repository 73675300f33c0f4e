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
_FEATURE, _INSTRUCTION = {
    16: ("+avx512vnni", "llvm.x86.avx512.vpdpbusd.512"),
    8: ("+avxvnni", "llvm.x86.avx512.vpdpbusd.256"),
    4: ("+dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8"),
}[LANES]
BYTE_PRODUCT = _INSTRUCTION if _FEATURE in FEATURES else None  # adds four products to each lane
REGISTERS = 32 if LANES == 16 or ARM else 16
