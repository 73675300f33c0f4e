"""Learning a tokenizer on the spot: one that can write any character, or one of whole words."""

import json
from collections.abc import Iterable
from pathlib import Path

from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from heedful.errors import HeedfulError

START, END, MASK = "<s>", "</s>", "<mask>"
_UNKNOWN = "<unk>"
_RAREST = 5  # occurrences of a word that gets a vector, as in word2vec

_TEMPLATES = {  # for one text, and for a pair
    "lm": ("$A", "$A $B"),
    "translate": (f"$A {END}", f"$A {END} $B {END}"),
    "encoder": (f"{START} $A {END}", f"{START} $A {END} $B:1 {END}:1"),
}


def learn_tokenizer(texts: Iterable[str], task: str, kind: str, size: int, folder: Path) -> int:
    """Write a tokenizer's files and return its size. A language model's changes no character."""
    controls, exact = [START, END, MASK], task == "lm"
    if kind == "char":
        characters = sorted({character for text in texts for character in text})
        tokens = [*controls, *(f"<0x{byte:02X}>" for byte in range(256)), *characters]
        tokenizer = Tokenizer(
            models.BPE({t: i for i, t in enumerate(tokens)}, [], byte_fallback=True)
        )
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        tokenizer.add_special_tokens(controls)
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=not exact)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=controls,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(texts, trainer)
    if not exact:
        tokenizer.normalizer = normalizers.NFC()
    single, pair = _TEMPLATES.get(task, _TEMPLATES["encoder"])
    ids = [(token, tokenizer.token_to_id(token)) for token in (START, END)]
    tokenizer.post_processor = processors.TemplateProcessing(single, pair, ids)
    return _write(tokenizer, folder, bos_token=START, eos_token=END, mask_token=MASK)


def learn_words(texts: Iterable[str], size: int, folder: Path) -> int:
    """Whole words and single marks, the commonest first. Returns the size of the vocabulary."""
    tokenizer = Tokenizer(models.WordLevel(unk_token=_UNKNOWN))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False, lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordLevelTrainer(
        vocab_size=size + 1, min_frequency=_RAREST, special_tokens=[_UNKNOWN], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    if tokenizer.get_vocab_size() < 3:
        raise HeedfulError(f"There is too little text: a word needs to occur {_RAREST} times.")
    return _write(tokenizer, folder, unk_token=_UNKNOWN)


def _write(tokenizer: Tokenizer, folder: Path, **roles: str) -> int:
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")
    settings = roles | {"tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2), "utf-8")
    return tokenizer.get_vocab_size()
