"""Predictions against references. The libraries are slow to import, so each waits until used."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from heedful.data.cells import folded
from heedful.tasks.tag import chunks

Report = dict[str, Any]

_POSITIVE = ("1", "1.0", "true", "yes", "positive", "pos", "p")
_BLEU_TOKENIZERS = {"zh": "zh", "ja": "char", "th": "char"}  # these are written without spaces


def translation(
    outputs: Sequence[str], references: Sequence[str], language: str | None = None
) -> Report:
    """BLEU and chrF from 0 to 100, with the signatures that make them comparable."""
    from sacrebleu.metrics import BLEU, CHRF

    bleu = BLEU(tokenize=_BLEU_TOKENIZERS.get(language or "", "13a"), force=True)
    report: Report = {}
    for name, metric in (("bleu", bleu), ("chrf", CHRF())):
        report[name] = metric.corpus_score(outputs, [references]).score
        report[f"{name}_signature"] = str(metric.get_signature())
    same = (a.strip() == b.strip() for a, b in zip(outputs, references, strict=True))
    return report | {"exact_match": fmean(same)}


def likelihood(logprobs: Sequence[float]) -> Report:
    """The loss is in nats per token."""
    loss = -fmean(logprobs)
    return {"loss": loss, "perplexity": math.exp(min(700, loss)), "tokens": len(logprobs)}


def classification(predicted: Sequence[str], true: Sequence[str], labels: Sequence[str]) -> Report:
    """`confusion[true][predicted]` counts examples.

    Two `labels` also give the positive's F1, which is None if that label is on neither side.
    """
    from sklearn.metrics import accuracy_score, f1_score

    labels, counts = list(dict.fromkeys(labels)), Counter(zip(true, predicted, strict=True))
    occurring = {*true, *predicted}
    seen = [label for label in dict.fromkeys([*labels, *sorted(occurring)]) if label in occurring]
    each = f1_score(true, predicted, labels=seen, average=None, zero_division=0).tolist()
    report: Report = {"accuracy": float(accuracy_score(true, predicted)), "macro_f1": fmean(each)}
    if len(labels) == 2:
        positive = next((label for label in labels if folded(label) in _POSITIVE), labels[1])
        f1 = each[seen.index(positive)] if positive in seen else None
        report |= {"f1": f1, "positive": positive}
    return report | {
        "confusion": {row: {column: counts[row, column] for column in seen} for row in seen}
    }


def entities(predicted: Sequence[Sequence[str]], true: Sequence[Sequence[str]]) -> Report:
    """As in CoNLL, an entity is right only if its kind and both its ends are. 0 of 0 is None."""
    found, wanted = (
        {(number, *chunk) for number, labels in enumerate(side) for chunk in chunks(labels)}
        for side in (predicted, true)
    )
    among = {"f1": (len(found) + len(wanted)) / 2, "precision": len(found), "recall": len(wanted)}
    return {name: len(found & wanted) / count if count else None for name, count in among.items()}


def correlation(predicted: Sequence[float], true: Sequence[float]) -> Report:
    """None where it is undefined: when either side is constant."""
    from scipy.stats import pearsonr, spearmanr

    defined = len(set(predicted)) > 1 and len(set(true)) > 1
    return {
        name: float(measure(predicted, true).statistic) if defined else None
        for name, measure in (("pearson", pearsonr), ("spearman", spearmanr))
    }


def answers(predicted: Sequence[str], true: Sequence[Sequence[str]]) -> Report:
    """SQuAD's measures, each against the closest reference. No reference means no answer."""
    exact, f1 = [], []
    for text, references in zip(predicted, true, strict=True):
        words = _answer_words(text)
        options = list(filter(None, map(_answer_words, references))) or [[]]
        exact.append(words in options)
        f1.append(max(_word_f1(words, option) for option in options))
    return {"exact_match": fmean(exact), "f1": fmean(f1)}


def _answer_words(text: str) -> list[str]:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def _word_f1(found: list[str], wanted: list[str]) -> float:
    shared = (Counter(found) & Counter(wanted)).total()
    return 1.0 if found == wanted else 2 * shared / (len(found) + len(wanted))
