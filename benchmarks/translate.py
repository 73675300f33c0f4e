"""t5-small on Multi30k English to German with beam 4, beside CTranslate2 and `transformers`.

    python benchmarks/translate.py test_2016_flickr.en test_2016_flickr.de

Every engine takes text and returns text, with the model already loaded. CTranslate2 first tries
its thread and batch settings, and keeps the fastest. The engines then take turns, and the ratio
is the median over the rounds.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable

import ctranslate2
import sacrebleu
import torch
import transformers

import heedful
from heedful.data.lines import read_parallel

MODEL, PREFIX, BEAM = "google-t5/t5-small", "translate English to German: ", 4
Engine = Callable[[list[str]], list[str]]


def ours(precision: str, threads: int) -> Engine:
    model = heedful.load(MODEL, precision=precision, device="cpu", threads=threads)
    return lambda lines: [r.text for r in heedful.translate(lines, model=model, to="de", beam=BEAM)]


def converted(folder: str, precision: str, workers: int, threads: int, batch: int) -> Engine:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL).backend_tokenizer
    translator = ctranslate2.Translator(
        folder, compute_type=precision, inter_threads=workers, intra_threads=threads
    )

    def run(lines: list[str]) -> list[str]:
        sources = [e.tokens for e in tokenizer.encode_batch([PREFIX + line for line in lines])]
        results = translator.translate_batch(sources, beam_size=BEAM, max_batch_size=batch)
        return [tokenizer.decode([*map(tokenizer.token_to_id, r.hypotheses[0])]) for r in results]

    return run


def reference() -> Engine:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)

    def run(lines: list[str]) -> list[str]:
        order, texts = sorted(lines, key=len), {}
        for start in range(0, len(order), 32):
            batch = order[start : start + 32]
            inputs = tokenizer([PREFIX + line for line in batch], padding=True, return_tensors="pt")
            ids = model.generate(**inputs, num_beams=BEAM, max_length=300, early_stopping=True)
            texts |= zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        return [texts[line] for line in lines]

    return run


def timed(engine: Engine, lines: list[str]) -> tuple[float, list[str]]:
    start = time.perf_counter()
    output = engine(lines)
    return len(lines) / (time.perf_counter() - start), output


def fastest_peer(folder: str, precision: str, threads: int, lines: list[str]) -> Engine:
    trials = {}
    for workers in (n for n in range(1, threads + 1) if threads % n == 0):
        for batch in (16, 32, 64):
            settings = workers, threads // workers, batch
            trials[settings], _ = timed(converted(folder, precision, *settings), lines)
    best = max(trials, key=trials.__getitem__)
    print("CTranslate2 {}: {} workers of {} threads, batches of {}".format(precision, *best))
    return converted(folder, precision, *best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source")
    parser.add_argument("reference")
    parser.add_argument("--precision", nargs="*", default=["int8", "float32"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--transformers", action="store_true", help="also run it, once")
    options = parser.parse_args()
    lines, wanted = map(list, zip(*read_parallel(options.source, options.reference), strict=True))

    def report(name: str, speeds: list[float], output: list[str]) -> None:
        bleu = sacrebleu.corpus_bleu(output, [wanted]).score
        print(f"{name:22}{statistics.median(speeds):7.1f} sentences/s   sacreBLEU {bleu:.2f}")

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(folder, force=True)
        for precision in options.precision:
            engines = {
                "Heedful": ours(precision, options.threads),
                "CTranslate2": fastest_peer(folder, precision, options.threads, lines[:384]),
            }
            for engine in engines.values():
                engine(lines[:16])
            rounds = [[timed(e, lines) for e in engines.values()] for _ in range(options.rounds)]
            for name, runs in zip(engines, zip(*rounds, strict=True), strict=True):
                report(f"{name} {precision}", [speed for speed, _ in runs], runs[0][1])
            ratios = sorted(mine / peer for (mine, _), (peer, _) in rounds)
            print(f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})\n")
    if options.transformers:
        speed, output = timed(reference(), lines)
        report("transformers float32", [speed], output)


if __name__ == "__main__":
    main()
