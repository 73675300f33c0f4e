"""One layer's time and memory as a sequence grows, beside Table 1 of "Attention Is All You Need".

    python benchmarks/layer_cost.py --chart docs/images/layer-cost.svg

Memory is the rise of the process's resident peak, which needs Linux with glibc.
"""

import argparse
import ctypes
import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

import matplotlib
import numpy as np
import torch
from matplotlib.figure import Figure

from heedful.baselines import PredecessorConfig
from heedful.baselines.cells import LSTM
from heedful.baselines.convolutional import Convolution, neighbours
from heedful.model import Config, Layout, MultiHeadAttention, Scope
from heedful.model.probe import observing

WIDTH, HEADS, KERNEL, WINDOW = 256, 4, 3, 64
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#d55e00", "#cc79a7")


class Layer(NamedTuple):
    name: str
    term: str  # in Table 1
    operations: Callable  # for n tokens, projections included
    run: Callable
    longest: float = np.inf


def layers():
    d, attention = WIDTH, MultiHeadAttention(Config(width=WIDTH, heads=HEADS))
    cell = LSTM(d, d)
    convolution = Convolution(PredecessorConfig(architecture="conv", width=d, kernel=KERNEL))

    def attend(x, n, window=None):
        return attention(x, Scope(Layout.between(n, n), window=window))

    def formula(x, n):
        with observing(lambda module, name, tensor: tensor):
            return attend(x, n)

    def convolve(x, n):
        return convolution(neighbours(x, n, x.new_zeros(1, KERNEL // 2, d), KERNEL))

    def attending(n, keys=np.inf):
        return 4 * n * min(n, keys) * d + 8 * n * d**2

    return [
        Layer("Self-attention", "n²·d", attending, attend),
        # It keeps three tables of heads × n² numbers: 12 GB at 16,000 tokens.
        Layer("Self-attention, weights stored", "n²·d", attending, formula, longest=4000),
        Layer(
            f"Self-attention, window {WINDOW}",
            "r·n·d",
            lambda n: attending(n, 2 * WINDOW + 1),
            lambda x, n: attend(x, n, WINDOW),
        ),
        Layer("LSTM", "n·d²", lambda n: 16 * n * d**2, lambda x, n: cell.read(x, n)[0]),
        Layer(f"Convolution, k = {KERNEL}", "k·n·d²", lambda n: 4 * KERNEL * n * d**2, convolve),
    ]


def task(layer, n, gradients):
    x, lengths = torch.randn(n, WIDTH, requires_grad=gradients), np.array([n])

    def run():
        with nullcontext() if gradients else torch.inference_mode():
            output = layer.run(x, lengths)
        if gradients:
            output.sum().backward()

    return run


def milliseconds(run):
    """The median of as many runs as fit in a third of a second."""
    times = []
    while sum(times) < 1 / 3:
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


def megabytes(run):
    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak()
    run()
    return peak() - before


def sweep(all_layers, measure, lengths, gradients):
    found = {}
    for layer in all_layers:
        task(layer, 64, gradients)()  # loads the kernels
        own = [n for n in lengths if n <= layer.longest]
        found[layer] = {n: measure(task(layer, n, gradients)) for n in own}
    return found


def show(heading, found, lengths, rates=False):
    """A Markdown table. Growth is the p of nᵖ between a layer's two longest lengths."""
    rows = [[heading, "Table 1", *(f"{n:,}" for n in lengths), "Growth", *["GFLOP/s"] * rates]]
    rows.append(["---"] * len(rows[0]))
    for layer, values in found.items():
        (a, before), (b, last) = [*values.items()][-2:]
        cells = [figure(values[n]) if n in values else "" for n in lengths]
        growth = f"{np.log(last / before) / np.log(b / a):.2f}"
        rate = [f"{layer.operations(b) / last / 1e6:.0f}"] * rates
        rows.append([layer.name, layer.term, *cells, growth, *rate])
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


def figure(value):
    return f"{value:,.{2 if value < 1 else 1 if value < 10 else 0}f}"


def chart(times, memory, path):
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "heedful", "font.size": 9})
    picture = Figure(figsize=(9.5, 3.8), layout="constrained")
    left, right = picture.subplots(1, 2)
    for layer, colour in zip(times, COLOURS, strict=True):
        (n, ms), label = np.array([*times[layer].items()]).T, f"{layer.name}: {layer.term}"
        left.loglog(n, ms, "o-", color=colour, markersize=3, label=label)
        left.loglog(n, ms[-1] * (n / n[-1]) ** (2 if "n²" in layer.term else 1), ":", color=colour)
        right.loglog(*zip(*memory[layer].items(), strict=True), "o-", color=colour, markersize=3)
    left.set_title("Forward, ms (dotted: as Table 1's term grows)", loc="left")
    left.set_ylim(bottom=min(min(row.values()) for row in times.values()) / 2)
    right.set_title("Forward and backward, peak MB", loc="left")
    for axes, found in ((left, times), (right, memory)):
        ticks = sorted({n for row in found.values() for n in row})
        axes.set_xticks(ticks, [f"{n:,}" for n in ticks])
        axes.set_xlabel("n, tokens")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    picture.legend(loc="outside lower center", ncols=3, frameon=False)
    picture.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[16, 64, 250, 1000, 4000, 16000])
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    lengths, all_layers = sorted(options.lengths), layers()
    long = lengths[-3:]  # less memory is too little to measure
    libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
    for setting in (trim_threshold, mmap_threshold):  # keep freed memory, as training does
        libc.mallopt(setting, 2**30)
    show("Forward, ms", times := sweep(all_layers, milliseconds, lengths, False), lengths, True)
    show("Forward and backward, ms", sweep(all_layers, milliseconds, long, True), long)
    show("Forward and backward, peak MB", memory := sweep(all_layers, megabytes, long, True), long)
    if options.chart:
        chart(times, memory, options.chart)


if __name__ == "__main__":
    main()
