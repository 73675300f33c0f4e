import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from heedful import kernels
from heedful.kernels import team
from heedful.kernels.byte_products import NARROW
from heedful.kernels.processor import FEATURES, LANES

ROOT = Path(__file__).parents[2]


def product_is_right(seed):
    generator = torch.Generator().manual_seed(seed)
    x, weight = torch.randn(2, 200, 256, generator=generator)
    return all(torch.allclose(kernels.linear(x, weight), x @ weight.T, atol=1e-3) for _ in range(9))


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_several_python_threads_may_call_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(product_is_right, range(8), timeout=120))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    def work():
        right = product_is_right(1)
        kernels.use_threads(2)
        os._exit(0 if right and product_is_right(2) else 1)

    assert product_is_right(0)
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_python_threads_stand_in_where_openmp_cannot_be_reached(monkeypatch):
    monkeypatch.setattr(team, "_openmp_team", lambda: None)
    assert product_is_right(0)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    chosen, quota = [], team.cpu_quota
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    monkeypatch.setattr(team, "cpu_quota", lambda: quota(tmp_path))
    kernels.use_threads(None)
    assert chosen == [expected]


@pytest.mark.skipif("+avx2" not in FEATURES, reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize("processor", ["x86-64", "haswell", "imitated"])
def test_the_kernels_are_right_on_other_processors(processor):
    """Those of this one are tested anyway. Without VNNI, AVX-512's kernels run in imitation."""
    if {"haswell": (8, True), "imitated": (16, False)}.get(processor) == (LANES, NARROW):
        pytest.skip("this processor is of that kind")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        Path(__file__).with_name("test_operations.py"),
    ]
    features = "+sse2" if processor == "x86-64" else "+avx2,+fma,+f16c"
    chosen = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    if processor == "imitated":
        command, chosen = [*command, "-p", "tests.kernels.imitation"], {}
    chosen["PYTEST_ADDOPTS"] = ""
    run = subprocess.run(command, env=os.environ | chosen, capture_output=True, cwd=ROOT)
    assert run.returncode == 0, run.stdout.decode()[-3000:]
