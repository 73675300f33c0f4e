"""The attention page of BERT-base: its size, and how fast headless Chromium opens and redraws it.

python benchmarks/attention_page.py DATA/wikitext-2-raw/wiki.valid.raw.gz
"""

import argparse
import shutil
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import torch
from playwright.sync_api import sync_playwright

import heedful
from heedful.data.lines import read_whole
from heedful.model.probe import look

# The second frame begins only when the first has been painted, pictures included.
PAINTED = """async () => {
    const pictures = [...document.querySelectorAll("#figure image")];
    await Promise.all(pictures.map((picture) => picture.decode()));
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""
CLICK = f"""async (id) => {{
    const start = performance.now();
    document.getElementById(id).click();
    await ({PAINTED})();
    return performance.now() - start;
}}"""


def write_page(model, text, tokens, path):
    """`tokens` counts [CLS] and [SEP]."""
    _, places = model.tokenizer.locate(text[: 20 * tokens])
    start = time.perf_counter()
    trace = heedful.inspect(text[: places[tokens - 3][1]], model=model)
    trace.save(path)
    seconds = time.perf_counter() - start
    print(
        f"{len(trace.tokens)} tokens: {path.stat().st_size / 1e6:.2f} MB, made in {seconds:.1f} s"
    )
    return trace


@torch.inference_mode()
def time_idle_recording(trace):
    """With no observer, all that is left of recording is at most one `look` for each name."""
    module, tokens = trace.model.module, trace.inputs.tokens
    one = min(timeit.repeat(lambda: look(module, "input", tokens.ids), number=10_000)) / 10_000
    whole = statistics.median(timeit.repeat(lambda: module(tokens), number=1, repeat=3))
    print(f"  recording, when off: at most {len(trace.names) * one / whole:.3%} of a pass")


def time_page(browser, path):
    opened = []
    for _ in range(3):
        page = browser.new_context(offline=True, viewport={"width": 1440, "height": 900}).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate(PAINTED)
        opened.append(time.perf_counter() - start)
        if len(opened) < 3:
            page.context.close()
    print(f"  opens in {statistics.median(opened):.2f} s, at most {max(opened):.2f}")
    for view in ("view-head", "columns", "view-matrix", "view-steps"):
        if not page.locator(f"#{view}").count():  # a short text has two columns anyway
            continue
        page.evaluate(CLICK, view)
        heads = [f"head-{layer}-{head}" for layer in range(12) for head in range(layer % 3, 12, 3)]
        times = [page.evaluate(CLICK, head) for head in heads]
        median, most = statistics.median(times), max(times)
        name = view.removeprefix("view-")
        print(f"  {name}: switches heads in {median:.0f} ms, at most {most:.0f} of {len(times)}")
    for view in ("model", "positions", "predictions", "ranking"):
        print(f"  {view}: shows in {page.evaluate(CLICK, f'view-{view}'):.0f} ms")
    page.context.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, nargs="+", default=[22, 512])
    options = parser.parse_args()
    model, text = heedful.load("google-bert/bert-base-uncased"), read_whole(options.text)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"Chromium {browser.version}")
        for tokens in options.tokens:
            path = Path(folder) / f"{tokens}.html"
            time_idle_recording(write_page(model, text, tokens, path))
            time_page(browser, path)


if __name__ == "__main__":
    main()
