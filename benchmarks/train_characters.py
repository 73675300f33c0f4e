"""Tiny Shakespeare, by the character, context 64: whole-process time to a plain GPT's loss.

    python benchmarks/train_characters.py input.txt.gz

The peer has nanoGPT's settings for a CPU: 4 layers, 4 heads, width 128, batches of 12, and 2,000
AdamW steps. Both hold out the last tenth, and measure the loss on all of it.
"""

import argparse
import gzip
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time

CONTEXT, WIDTH, STEPS = 64, 128, 2000


def peer(path: str) -> float:
    import torch
    from torch import nn
    from torch.nn import functional

    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        text = file.read()
    numbers = {character: index for index, character in enumerate(sorted(set(text)))}
    ids = torch.tensor([numbers[character] for character in text])
    training, held_out = ids[: len(ids) * 9 // 10], ids[len(ids) * 9 // 10 :]
    torch.manual_seed(0)
    tokens, places = nn.Embedding(len(numbers), WIDTH), nn.Embedding(CONTEXT, WIDTH)
    shape = dict(activation="gelu", dropout=0, batch_first=True, norm_first=True, bias=False)
    blocks = [nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, **shape) for _ in range(4)]
    norm, mask = (
        nn.LayerNorm(WIDTH, bias=False),
        nn.Transformer.generate_square_subsequent_mask(CONTEXT),
    )
    named = dict(nn.ModuleList([tokens, places, *blocks, norm]).named_parameters())
    for name, weight in named.items():
        if weight.dim() == 2:
            nn.init.normal_(
                weight, std=0.02 / (8**0.5 if "out_proj" in name or "linear2" in name else 1)
            )
    groups = [
        {"params": [w for w in named.values() if w.dim() == dim], "weight_decay": decay}
        for dim, decay in ((1, 0.0), (2, 0.1))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))

    def loss(rows: torch.Tensor) -> torch.Tensor:
        x = tokens(rows[:, :-1]) + places.weight
        for block in blocks:
            x = block(x, mask, is_causal=True)
        return functional.cross_entropy(
            (norm(x) @ tokens.weight.T).flatten(0, 1), rows[:, 1:].flatten()
        )

    windows = training.unfold(0, CONTEXT + 1, 1)
    for step in range(STEPS):
        cosine = (1 + math.cos(math.pi * (step - 100) / (STEPS - 100))) / 2
        for group in optimizer.param_groups:
            group["lr"] = 1e-3 * ((step + 1) / 101 if step < 100 else 0.1 + 0.9 * cosine)
        optimizer.zero_grad()
        loss(windows[torch.randint(len(windows), (12,))]).backward()
        nn.utils.clip_grad_norm_(named.values(), 1.0)
        optimizer.step()
    with torch.no_grad():
        parts = held_out.unfold(0, CONTEXT + 1, CONTEXT).split(64)
        return float(sum(loss(part) * len(part) for part in parts) / sum(map(len, parts)))


def timed(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout
    return time.perf_counter() - start, output.decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text")
    parser.add_argument("--seconds", type=float, nargs="+", default=[2, 3, 4, 10], help="budgets")
    parser.add_argument("--peer", action="store_true", help="only train the peer")
    options = parser.parse_args()
    if options.peer:
        print(peer(options.text))
        return
    theirs, loss = timed(__file__, options.text, "--peer")
    print(f"peer: loss {float(loss):.3f} in {theirs:.1f} s")
    with tempfile.TemporaryDirectory() as out:
        command = [
            "-m",
            "heedful",
            "train",
            "lm",
            options.text,
            "--out",
            out,
            "--overwrite",
            "--json",
        ]
        command += ["--tokenizer", "char", "--context", str(CONTEXT), "--minutes"]
        timed(*command, "0.01")  # so that the kernels are compiled
        for seconds in options.seconds:
            runs = [timed(*command, str(seconds / 60)) for _ in range(3)]
            whole = statistics.median(time for time, _ in runs)
            ours = statistics.median(json.loads(output)["metrics"]["loss"] for _, output in runs)
            print(f"budget {seconds:g} s: loss {ours:.3f} in {whole:.1f} s, {theirs / whole:.1f}x")


if __name__ == "__main__":
    main()
