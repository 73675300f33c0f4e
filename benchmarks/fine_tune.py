"""Fine-tuning DistilBERT on SST-2 in batches of 32, beside the Trainer of `transformers`.

    python benchmarks/fine_tune.py sst2/train.tsv.gz sst2/dev.tsv --steps 400

The Trainer groups by length, and multiplies in bfloat16 if Heedful does. Both make the same number
of steps at the same rate. Neither time includes validation.
"""

import argparse
import json
import tempfile
from pathlib import Path

import transformers

import heedful
from heedful.data.examples import read_labelled

BASE, BATCH = "distilbert/distilbert-base-uncased", 32


def trainer(train: Path, valid: Path, steps: int, mixed: bool, folder: str) -> tuple[float, float]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    training, held_out = (
        [{**tokenizer(e.texts[0]), "label": int(e.label)} for e in read_labelled([path])]
        for path in (train, valid)
    )
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        max_steps=steps,
        warmup_steps=round(0.06 * steps),
        weight_decay=0.01,
        train_sampling_strategy="group_by_length",
        bf16=mixed,
        use_cpu=True,
        save_strategy="no",
        disable_tqdm=True,
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(BASE)
    peer = transformers.Trainer(
        model, arguments, train_dataset=training, processing_class=tokenizer
    )
    seconds = peer.train().metrics["train_runtime"]
    found = peer.predict(held_out)
    return seconds, (found.predictions.argmax(1) == found.label_ids).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("valid", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument(
        "--float32-steps", type=int, help="also time the Trainer's default precision"
    )
    parser.add_argument("--precision", choices=["mixed", "float32"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        choices = dict(
            steps=options.steps, batch_size=BATCH, validations=1, precision=options.precision
        )
        ours = heedful.train(
            "classify",
            options.train,
            valid=options.valid,
            base=BASE,
            out=folder,
            device="cpu",
            **choices,
        )
        mixed = json.loads((ours.out / "run.json").read_text())["precision"] == "mixed"
        seconds, accuracy = trainer(options.train, options.valid, options.steps, mixed, folder)
        if mixed and options.float32_steps:
            plain, _ = trainer(options.train, options.valid, options.float32_steps, False, folder)
            print(f"Trainer in float32: {BATCH * options.float32_steps / plain:.1f} examples/s")
    examples = BATCH * options.steps
    print(
        f"Heedful: {examples / ours.seconds:.1f} examples/s,",
        f"accuracy {ours.metrics['accuracy']:.3f}",
    )
    print(f"Trainer: {examples / seconds:.1f} examples/s, accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
