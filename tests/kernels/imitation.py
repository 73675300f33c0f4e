"""A pytest plug-in that builds the kernels as for AVX-512 with VNNI, on a processor with neither.

LLVM splits the wide vectors by itself, so only the one instruction has to be spelt out.
"""

import os
import tempfile
from unittest import mock

from llvmlite import ir

CACHE = tempfile.TemporaryDirectory()  # so that nothing else loads these kernels


def vpdpbusd(builder, name, result, sums, unsigned, signed):
    assert name == "llvm.x86.avx512.vpdpbusd.512"
    narrow, wide = (ir.VectorType(ir.IntType(bits), 64) for bits in (8, 32))
    products = builder.mul(
        builder.zext(builder.bitcast(unsigned, narrow), wide),
        builder.sext(builder.bitcast(signed, narrow), wide),
    )
    for first in range(4):
        lanes = result(list(range(first, 64, 4)))
        sums = builder.add(sums, builder.shuffle_vector(products, products, lanes))
    return sums


def pytest_configure():
    os.environ["NUMBA_CACHE_DIR"] = CACHE.name
    from numba.core import codegen, registry

    registry.cpu_target.target_context.codegen()  # set up for the real processor
    features = f"{codegen.get_host_cpu_features()},+avx512bw,+avx512vnni"
    with mock.patch.object(codegen, "get_host_cpu_features", lambda: features):
        from heedful.kernels import byte_products
    assert not byte_products.NARROW
    byte_products.call = vpdpbusd
