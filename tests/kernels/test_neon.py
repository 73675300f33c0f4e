"""The tiles' machine code for Arm, which most machines that run these tests cannot execute."""

import os
import re
import subprocess
import sys

import pytest
from llvmlite import binding, ir


def assembly(name, features):
    """Only in a process that has not imported the kernels for its own processor."""
    from numba import types

    from heedful.kernels import tiles

    size, floats = ir.IntType(64), ir.FloatType().as_pointer()
    x = ir.IntType(8).as_pointer()
    kinds = {
        "int8_tile": [ir.ArrayType(size, 2), x, ir.LiteralStructType([x, size]), floats, x, size],
        "lane_tile": [size, size, floats, size, floats, floats, size],
    }[name]
    module = ir.Module()
    module.triple = "aarch64-unknown-linux-gnu"
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), name)
    builder = ir.IRBuilder(function.append_basic_block())
    _, emit = getattr(tiles, name).__wrapped__(None, *[types.int64] * len(kinds))
    emit(None, builder, None, function.args)
    builder.ret_void()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(module.triple).create_target_machine("", features, opt=3)
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


@pytest.mark.parametrize(
    ("name", "features", "instruction", "count"),
    [
        ("lane_tile", "+neon", r"fmla\tv\d+\.4s", 24),
        ("int8_tile", "+neon,+dotprod", r"sdot\tv\d+\.4s", 24),
        ("int8_tile", "+neon", r"(?:mul|mla)\tv\d+\.8h", 192),
    ],
)
def test_a_full_tile_multiplies_whole_vectors(name, features, instruction, count):
    chosen = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, __file__, name, features]
    run = subprocess.run(command, env=chosen, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    loops = re.split(r"\n\.LBB\w+:|\n\tb\.\w+", run.stdout)
    (tile,) = (x for x in loops if len(re.findall(rf"\t{instruction}", x)) == count)
    if count == 24:  # without dot products, a run needs more registers than there are
        assert "[sp" not in tile


if __name__ == "__main__":
    import platform

    platform.machine = lambda: "aarch64"
    print(assembly(*sys.argv[1:]))
