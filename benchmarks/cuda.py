"""GPT-2 on a GPU, decoding and training, beside `transformers`.

    python -m benchmarks.cuda tinyshakespeare/input.txt.gz

Both decode greedily in bfloat16, text in and text out. `transformers` runs as it comes, and again
with a static cache, which makes it compile the step into a CUDA graph. Both fine-tune with AdamW
and bfloat16 products, `transformers` in a bare loop, which is faster than its Trainer. The engines
take turns, and the ratio is the median over the rounds, to the faster peer.

To try the script without a GPU: --device cpu --tokens 4 --steps 2 --batch 1 --context 16 --rounds 1
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
import transformers

import heedful
from benchmarks.engines.jobs import HEEDFUL
from benchmarks.engines.report import ratios
from heedful.data.lines import read_lines

Options = argparse.Namespace
Turn = Callable[[], float]  # does the work once, and returns the seconds that it took


def timed(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait(device)
    start = time.perf_counter()
    work()
    wait(device)
    return time.perf_counter() - start


def decoding(options: Options, lines: list[str]) -> None:
    name, count, device = options.model, options.tokens, options.device
    ours = heedful.load(name, precision=options.precision, device=str(device))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=options.precision)
    theirs.to(device)

    def with_heedful(prompts: list[str]) -> list[str]:
        limits = dict(min_tokens=count, max_tokens=count, temperature=0)
        return [result.text for result in heedful.generate(prompts, model=ours, **limits)]

    def with_transformers(prompts: list[str], **cache: str) -> list[str]:
        inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(device)
        limits = dict(min_new_tokens=count, max_new_tokens=count, do_sample=False)
        return tokenizer.batch_decode(theirs.generate(**inputs, **limits, **cache)[:, -count:])

    engines = {
        HEEDFUL: with_heedful,
        "transformers": with_transformers,
        "transformers, static cache": partial(with_transformers, cache_implementation="static"),
    }
    for size in options.sequences:
        prompts = [line for line in lines if len(line) > 40][:size]
        turns = {
            engine: partial(timed, partial(run, prompts), device) for engine, run in engines.items()
        }
        compare(f"Decoding, {len(prompts)} at once", turns, len(prompts) * count, options.rounds)


def training(options: Options, lines: list[str]) -> None:
    name, device, shape = options.model, options.device, (options.batch, options.context)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = torch.tensor(tokenizer("\n".join(lines)).input_ids, device=device)
    blocks = ids.unfold(0, options.context, options.context)

    def with_heedful() -> float:
        """Its own clock leaves out loading, validating and saving."""
        with tempfile.TemporaryDirectory() as folder:
            valid = Path(folder, "valid.txt")
            valid.write_text("\n".join(lines[:20]), encoding="utf-8")
            plan = dict(steps=options.steps, batch_size=shape[0], context=shape[1], validations=1)
            plan |= dict(optimizer="adamw", precision="mixed", device=str(device), quiet=True)
            out = Path(folder, "model")
            return heedful.train(
                "lm", options.text, valid=valid, base=name, out=out, **plan
            ).seconds

    def with_transformers() -> float:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        optimizer = torch.optim.AdamW(model.to(device).train().parameters(), 5e-5, fused=True)

        def fit() -> None:
            for rows in torch.randint(len(blocks), (options.steps, options.batch), device=device):
                with torch.autocast(device.type, torch.bfloat16):
                    loss = model(blocks[rows], labels=blocks[rows], use_cache=False).loss
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()

        return timed(fit, device)

    turns = {HEEDFUL: with_heedful, "transformers": with_transformers}
    tokens = options.steps * options.batch * options.context
    compare("Training, batches of {} x {}".format(*shape), turns, tokens, options.rounds)


def compare(title: str, turns: dict[str, Turn], tokens: int, rounds: int) -> None:
    results: dict[str, dict[str, list[float]]] = {engine: {"speeds": []} for engine in turns}
    for number in range(1 + rounds):
        for engine, turn in turns.items():
            seconds = turn()
            if number:  # the first round compiles kernels and records graphs
                results[engine]["speeds"].append(tokens / seconds)
    print(title)
    for engine, found in results.items():
        print(f"  {engine:28}{median(found['speeds']):12,.1f} tokens/s")
    peer, each = ratios({"engines": results})
    print(f"  ratio {median(each):.2f} ({min(each):.2f} to {max(each):.2f}) to {peer}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("text", type=Path, help="to take prompts from, and to train on")
    add("--only", choices=["decoding", "training"])
    add("--model", default="openai-community/gpt2")
    add("--device", type=torch.device, default="cuda")
    add("--precision", choices=["bfloat16", "float32"], default="bfloat16", help="of decoding")
    add("--sequences", type=int, nargs="+", default=[1, 32], help="decoded at once")
    add("--tokens", type=int, default=128, help="to write for each sequence")
    add("--steps", type=int, default=100)
    add("--batch", type=int, default=16)
    add("--context", type=int, default=512)
    add("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.device.type == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no CUDA GPU. See --help for a trial on the CPU.")
        print(torch.cuda.get_device_name(options.device))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    lines = list(read_lines(options.text))
    for job in (decoding, training):
        if options.only in (None, job.__name__):
            job(options, lines)


if __name__ == "__main__":
    main()
