"""Results as a Markdown table and as a chart."""

from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.engines.jobs import CT2, HEEDFUL, LLAMA, ONNX, TRANSFORMERS

Result = dict[str, Any]  # of `race`
NAMES = {
    HEEDFUL: "Heedful",
    CT2: "CTranslate2",
    LLAMA: "llama.cpp",
    ONNX: "ONNX Runtime",
    TRANSFORMERS: "transformers",
}


def ratios(result: Result) -> tuple[str, list[float]] | None:
    """The fastest peer, and Heedful's speed over that peer's in each round that both ran."""
    speeds = {engine: found["speeds"] for engine, found in result["engines"].items()}
    ours = speeds.pop(HEEDFUL, None)
    if not ours or not speeds:
        return None
    each = {e: [a / b for a, b in zip(ours, theirs, strict=False)] for e, theirs in speeds.items()}
    fastest = min(each, key=lambda engine: median(each[engine]))
    return fastest, each[fastest]


def table(results: list[Result]) -> str:
    """A row for each engine. Heedful's has the ratio and the share of the hardware's limit."""
    rows = [["Job", "Engine", "Speed", "Ratio", "Of the limit", "MB (beyond imports)", "Quality"]]
    rows.append(["---"] * len(rows[0]))
    for result in results:
        job, ratio = f"{result['title']}, {result['precision']}, {result['unit']}", ""
        if compared := ratios(result):
            _, each = compared
            spread = f" ({min(each):.2f} to {max(each):.2f})" if len(each) > 1 else ""
            ratio = f"**{median(each):.2f}**{spread}"
        ours = [ratio, f"{result['share']:.0%}" if result["share"] else ""]
        for engine, found in result["engines"].items():
            speed = median(found["speeds"])
            memory = f"{found['peak']:.0f} ({found['beyond_imports']:.0f})"
            figures = [f"{speed:,.{int(speed < 100)}f}", *(ours if engine == HEEDFUL else ["", ""])]
            rows.append([job, NAMES[engine], *figures, memory, found["quality"]])
            job = ""
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def method(results: list[Result]) -> str:
    """The machine's limits, and the peers' versions and settings."""
    lines = [
        f"{threads} thread{'s' * (threads > 1)}: {x['bandwidth'] / 1e9:.0f} GB/s from memory, "
        f"{x['float32'] / 1e9:.0f} GFLOP/s in float32, {x['int8'] / 1e9:.0f} GOP/s in int8."
        for threads, x in {r["threads"]: r["limits"] for r in results}.items()
    ]
    lines += ["", "| Job | Peer | Best settings |", "| --- | --- | --- |"]
    for result in results:
        for engine, found in result["engines"].items():
            if settings := ", ".join(f"{k}={v}" for k, v in found["settings"].items()):
                job, peer = f"{result['title']}, {result['precision']}", NAMES[engine]
                lines.append(f"| {job} | {peer} {found['version']} | {settings} |")
    return "\n".join(lines)


def chart(results: list[Result], path: Path) -> None:
    """Bars that start at 1 on a logarithmic axis, so that a loss looks as large as a like win."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    compared = [(result, *found) for result in results if (found := ratios(result))]
    if not compared:
        return
    figure = Figure(figsize=(9, 1 + 0.3 * len(compared)), layout="constrained")
    axes = figure.subplots()
    for row, (_, peer, each) in enumerate(compared):
        ratio = median(each)
        axes.barh(row, ratio - 1, 0.7, left=1, color="#3b75af" if ratio >= 1 else "#d9772b")
        axes.plot([min(each), max(each)], [row, row], color="#222", linewidth=1)
        axes.text(max(1, *each) * 1.04, row, f"{ratio:.2f}× {NAMES[peer]}", va="center", size=9)
    everything = [1, *(ratio for *_, each in compared for ratio in each)]
    low, high = min(everything) / 1.15, max(everything)
    axes.set_xscale("log")
    axes.set_xticks(
        ticks := [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8], [*map("{:.2g}×".format, ticks)]
    )
    axes.set(xlim=(low, high * (high / low) ** 0.4), ylim=(len(compared) - 0.4, -0.6))
    axes.set_yticks(range(len(compared)), [f"{r['title']}, {r['precision']}" for r, *_ in compared])
    axes.set_xlabel("Heedful's speed over the fastest peer's: median and range")
    axes.minorticks_off()
    axes.axvline(1, color="#222", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with rc_context({"svg.hashsalt": "heedful"}):  # the same results give the same file
        figure.savefig(path, metadata={"Date": None})
