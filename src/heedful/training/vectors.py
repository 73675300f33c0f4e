"""Word vectors leaving a run as a file, and entering one as its first embeddings."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from heedful.checkpoints import saved
from heedful.checkpoints.model import Model
from heedful.data.vectors import read_vectors, write_vectors
from heedful.errors import HeedfulError
from heedful.text.sentences import words

_UNSEEN = 20_000  # a file's first and commonest words, which are worth a token even if unseen


def save_vectors(model: Model, table: Tensor, path: Path) -> None:
    known = [index for index in range(len(table)) if index != model.tokenizer.unknown]
    spelt = [model.tokenizer.token(index) or "" for index in known]
    with saved.atomically(path) as partial:
        write_vectors(partial, spelt, table[known].numpy())


def add_words(folder: Path, path: Path, texts: Iterable[str], writes: bool) -> int:
    """Give words that have a vector a token of their own, in the subword tokenizer in `folder`.

    A model that `writes` gets only those in the texts, since each token costs it time in every
    step. Returns the new size of the vocabulary.
    """
    seen = Counter(text[start:end] for text in texts for start, end in words(text))
    wanted = {*seen, *map(str.lower, seen)}
    listed = [
        word
        for place, (word, _) in enumerate(read_vectors(path))
        if word in wanted or (place < _UNSEEN and not writes)
    ]
    known = set(listed)
    if not (used := [word for word in seen if word in known or word.lower() in known]):
        raise HeedfulError(f"None of the words in {path} occurs in the training data.")
    file = folder / "tokenizer.json"
    splitter, contents = Tokenizer.from_file(str(file)), json.loads(file.read_text("utf-8"))
    vocabulary = contents["model"]["vocab"]
    for word in [*used, *([] if writes else listed)]:
        if len(pieces := splitter.pre_tokenizer.pre_tokenize_str(f" {word}")) == 1:
            vocabulary.setdefault(pieces[0][0], len(vocabulary))
    contents["model"]["ignore_merges"] = True  # a word that has a token is not built from pieces
    file.write_text(json.dumps(contents), "utf-8")
    return len(vocabulary)


@torch.no_grad()
def start_embeddings(model: Model, path: Path) -> None:
    """Each token that spells a word gets its vector, or else that of the word in lower case.

    The vectors are centred, turned into the model's width (by their principal components, if it is
    smaller) and scaled to the length of 1 that embeddings start with.
    """
    table, tokenizer = model.module.embedding.weight, model.tokenizer
    spelt = {index: tokenizer.decode([index]).strip() for index in range(len(table))}
    wanted = {*spelt.values(), *map(str.lower, spelt.values())}
    found: dict[str, np.ndarray] = {}
    for word, vector in read_vectors(path):
        if word in wanted:
            found.setdefault(word, vector)
    rows = {
        i: w if w in found else w.lower() for i, w in spelt.items() if {w, w.lower()} & found.keys()
    }
    if len(set(rows.values())) < 2:
        raise HeedfulError(f"Fewer than two of the model's tokens have a vector in {path}.")
    vectors = torch.from_numpy(np.stack([found[word] for word in rows.values()]))
    vectors -= vectors.mean(0)
    width = table.shape[1]
    if vectors.shape[1] != width:
        vectors = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[:width].T
        vectors = vectors @ torch.nn.init.orthogonal_(torch.empty(vectors.shape[1], width))
    table[list(rows)] = vectors / vectors.norm(dim=1).mean().clamp(min=1e-12)
