"""Multi30k English to German from nothing, with default settings but for the budget.

    python benchmarks/train_translator.py multi30k --minutes 5 --eole path/to/bin/eole

The folder holds train, val and test_2016_flickr as .en.gz, .de.gz and .fr.gz. eole 0.6.4 gets a
model of the size that Heedful chose, and the same time from its first step on.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import sacrebleu
import sentencepiece
from sacremoses import MosesPunctNormalizer, MosesTokenizer

import heedful
from heedful.data.lines import read_lines
from heedful.model import Config


def report(name: str, output: list[str], references: list[str], language: str) -> None:
    """The second score is on text prepared as in Multi30k's own tokenised files."""
    normalize, moses = MosesPunctNormalizer(language).normalize, MosesTokenizer(language)
    ours, theirs = (
        [moses.tokenize(normalize(line.lower()), return_str=True) for line in lines]
        for lines in (output, references)
    )
    cased = sacrebleu.corpus_bleu(output, [references]).score
    lower = sacrebleu.corpus_bleu(ours, [theirs], tokenize="none", force=True).score
    print(f"{name}: sacreBLEU {cased:.2f}, lower-cased and tokenised {lower:.2f}", flush=True)


def eole(
    program: str, files: dict[str, list[Path]], config: Config, seconds: float, folder: Path
) -> list[str]:
    plain = {}
    for split, paths in files.items():
        plain[split] = [str(folder / path.stem) for path in paths]
        for path in paths:
            (folder / path.stem).write_text("\n".join(read_lines(path)) + "\n", "utf-8")
    sentencepiece.SentencePieceTrainer.train(
        input=plain["train"],
        model_prefix=str(folder / "pieces"),
        vocab_size=config.vocabulary,
        model_type="bpe",
        character_coverage=1.0,
        minloglevel=2,
    )
    pieces = {f"{side}_subword_model": str(folder / "pieces.model") for side in ("src", "tgt")}
    shared = ("share_embeddings", "share_decoder_embeddings")
    settings = {
        "save_data": str(folder / "data"),
        "src_vocab": str(folder / "vocabulary"),
        "share_vocab": True,
        "overwrite": True,
        "seed": 1,
        "report_every": 1,
        "data": {"corpus_1": dict(zip(("path_src", "path_tgt"), plain["train"], strict=True))},
        "transforms": ["sentencepiece"],
        "transforms_configs": {"sentencepiece": pieces},
        "model": {
            "architecture": "transformer",
            "hidden_size": config.width,
            "heads": config.heads,
            "transformer_ff": config.feed_forward,
            "layers": config.encoder_layers,
            "embeddings": {
                "word_vec_size": config.width,
                "position_encoding_type": "SinusoidalInterleaved",
            },
            **dict.fromkeys(shared, True),
        },
        "training": {
            "model_path": str(folder / "eole"),
            "train_steps": 10**6,
            "save_checkpoint_steps": 50,
            "keep_checkpoint": 3,
            "batch_type": "tokens",
            "batch_size": 2048,
            "bucket_size": 29_000,
            "normalization": "tokens",
            "num_workers": 0,
            "optim": "adam",
            "adam_beta2": 0.98,
            "decay_method": "noam",
            "learning_rate": 1.0,
            "warmup_steps": 400,
            "label_smoothing": 0.1,
            "dropout": [0.1],
            "attention_dropout": [0.0],
            "param_init_method": "xavier_uniform",
            "self_attn_backend": "pytorch",
        },
    }
    path = folder / "eole.yaml"
    path.write_text(json.dumps(settings))
    subprocess.run([program, "build_vocab", "-config", path, "-n_sample", "-1"], check=True)
    began, log = None, []
    with subprocess.Popen(
        [program, "train", "-config", path], stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr:
            log.append(line)
            if "Step " in line:
                began = began or time.monotonic()
                saved = "Saving" in "".join(
                    log[-2:]
                )  # it stops at its first checkpoint past the budget
                if saved and time.monotonic() - began > seconds:
                    run.kill()
                    break
        else:
            raise SystemExit("".join(log[-20:]))
    print("eole:", log[-1].strip())
    model = max((folder / "eole").glob("step_*"), key=lambda step: int(step.name[5:]))
    arguments = ["-model_path", model, "-src", plain["test"][0], "-output", folder / "output"]
    arguments += ["-beam_size", "4", "-max_length", "100", "-self_attn_backend", "pytorch"]
    subprocess.run([program, "predict", *arguments], check=True)
    return list(read_lines(folder / "output"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--languages", nargs=2, default=["en", "de"])
    parser.add_argument("--minutes", type=float, help="the recipe's own budget unless given")
    parser.add_argument("--recipe")
    parser.add_argument("--eole", help="its program, from an environment of its own")
    options = parser.parse_args()
    files = {
        split: [options.data / f"{name}.{language}.gz" for language in options.languages]
        for split, name in {"train": "train", "valid": "val", "test": "test_2016_flickr"}.items()
    }
    sources, references = (list(read_lines(path)) for path in files["test"])
    with tempfile.TemporaryDirectory() as folder:
        choices = {"minutes": options.minutes, "recipe": options.recipe}
        result = heedful.train(
            "translate", *files["train"], valid=files["valid"], out=Path(folder, "ours"), **choices
        )
        model = heedful.load(result.out)
        output = [found.text for found in heedful.translate(sources, model=model)]
        report(f"Heedful, {result.seconds:.0f} s", output, references, options.languages[1])
        if options.eole:
            output = eole(options.eole, files, model.config, result.seconds, Path(folder))
            report("eole", output, references, options.languages[1])


if __name__ == "__main__":
    main()
