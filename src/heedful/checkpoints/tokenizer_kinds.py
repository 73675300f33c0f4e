"""The tokenizer classes of `transformers`, as data: what each builds around its vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from heedful import limits

Settings = dict[str, Any]  # a tokenizer_config.json
Roles = dict[str, str]  # from a control token's role, such as "eos", to its spelling
Around = tuple[list[str], int, list[str]]  # tokens before the pieces; pieces left out; tokens after


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Without an `algorithm`, or with another in the file, tokenizer.json is used as it is."""

    roles: Roles = field(default_factory=dict)  # their default spellings
    renamed: Roles = field(default_factory=dict)  # from a role in the settings to the one it has
    algorithm: Any = None
    steps: Callable[[Any, Settings], None] = lambda backend, settings: None  # around the algorithm
    templates: tuple[str, str] = ("$A", "$A $B")  # for a text and a pair; ":1" is a segment
    with_start: tuple[str, str] | None = None  # the templates if add_bos_token is set
    pieces: str = "spiece.model"  # for Unigram, the file to use if there is no tokenizer.json
    around: Callable[[Settings, Roles], Around] = lambda settings, roles: ([], 0, [])


def _word_pieces(backend: Any, settings: Settings) -> None:
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece(cleanup=False)


def _bytes(backend: Any, settings: Settings) -> None:
    backend.normalizer, backend.decoder = None, decoders.ByteLevel()
    if not isinstance(backend.pre_tokenizer, pre_tokenizers.Sequence):  # SmolLM2 parts digits
        spaced = bool(settings.get("add_prefix_space"))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=spaced)


def _own_table(backend: Any) -> list[Any]:
    """SentencePiece's table of normal forms, without the steps that a converter put around it."""
    own = backend.normalizer
    if isinstance(own, normalizers.Sequence):
        return [step for step in own if isinstance(step, normalizers.Precompiled)][:1]
    return [own] if own else []


def _sentence_pieces(backend: Any, first: tuple[Any, ...] = (), scheme: str = "always") -> None:
    steps = [*first, *_own_table(backend)]
    backend.normalizer = normalizers.Sequence(steps) if steps else None
    words = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
    backend.pre_tokenizer = pre_tokenizers.Sequence(words)
    backend.decoder = decoders.Metaspace(prepend_scheme=scheme)


def _xlm_roberta(backend: Any, settings: Settings) -> None:
    scheme = "always" if settings.get("add_prefix_space", True) else "never"
    _sentence_pieces(backend, scheme=scheme)


def _xlnet(backend: Any, settings: Settings) -> None:
    steps: list[Any] = [normalizers.Replace(Regex("``|''"), '"')]
    if not settings.get("keep_accents"):
        steps += [normalizers.NFKD(), normalizers.StripAccents()]
    if settings.get("do_lower_case"):
        steps += [normalizers.Lowercase()]
    _sentence_pieces(backend, tuple(steps))


def _pegasus(backend: Any, settings: Settings) -> None:
    """It keeps a space at the end, and spells a line break <n>."""
    table = _own_table(backend) or [normalizers.Replace("\n", " ")]
    backend.normalizer = normalizers.Sequence([*table, normalizers.Replace(Regex(" +"), " ")])
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Sequence([decoders.Metaspace(), decoders.Replace("<n>", "\n")])


def _count(settings: Settings, key: str, usual: int) -> int:
    count = settings.get(key, usual)
    limits.require_within(f"The tokenizer's {key}", count, limits.CONFIG["vocabulary"] // 64)
    return count


def _around_t5(settings: Settings, roles: Roles) -> Around:
    return [], 0, [f"<extra_id_{i}>" for i in reversed(range(_count(settings, "extra_ids", 100)))]


def _around_xlm_roberta(settings: Settings, roles: Roles) -> Around:
    return [roles[role] for role in ("bos", "pad", "eos", "unk")], 3, [roles["mask"]]


def _around_pegasus(settings: Settings, roles: Roles) -> Around:
    named = [roles[role] for role in ("pad", "eos", "sentence", "word")]
    return [*named, *(f"<unk_{i}>" for i in range(2, _count(settings, "offset", 103)))], 2, []


_ANGLED = {"unk": "<unk>", "pad": "<pad>", "eos": "</s>"}
_BERT = Kind(
    roles={role: f"[{role.upper()}]" for role in ("unk", "pad", "cls", "sep", "mask")},
    algorithm=models.WordPiece,
    steps=_word_pieces,
    templates=("cls $A sep", "cls $A sep $B:1 sep:1"),
)
_ROBERTA = Kind(
    roles=_ANGLED | {"bos": "<s>", "cls": "<s>", "sep": "</s>", "mask": "<mask>"},
    algorithm=models.BPE,
    steps=_bytes,
    templates=("cls $A sep", "cls $A sep sep $B sep"),
)
KINDS = {  # by the name of the class, without "Tokenizer"
    **dict.fromkeys(("Bert", "DistilBert", "Electra"), _BERT),
    **dict.fromkeys(("Roberta", "Bart"), _ROBERTA),
    "GPT2": Kind(
        roles=dict.fromkeys(("eos", "bos"), "<|endoftext|>"),
        algorithm=models.BPE,
        steps=_bytes,
        with_start=("bos $A", "bos $A bos $B"),
    ),
    "XLMRoberta": replace(
        _ROBERTA,
        algorithm=models.Unigram,
        steps=_xlm_roberta,
        templates=("bos $A eos", "bos $A eos eos $B eos"),
        pieces="sentencepiece.bpe.model",
        around=_around_xlm_roberta,
    ),
    "T5": Kind(
        roles=_ANGLED,
        algorithm=models.Unigram,
        steps=lambda backend, settings: _sentence_pieces(backend),
        templates=("$A eos", "$A eos $B eos"),
        around=_around_t5,
    ),
    "Pegasus": Kind(
        roles=_ANGLED | {"sentence": "<mask_1>", "word": "<mask_2>"},
        renamed={"mask": "word"},  # it writes missing sentences, and has no head for masked words
        algorithm=models.Unigram,
        steps=_pegasus,
        templates=("$A eos", "$A $B eos"),
        around=_around_pegasus,
    ),
    "XLNet": Kind(
        roles=_ROBERTA.roles | {"cls": "<cls>", "sep": "<sep>", "eop": "<eop>", "eod": "<eod>"},
        algorithm=models.Unigram,
        steps=_xlnet,
        templates=("$A sep cls:2", "$A sep $B:1 sep:1 cls:2"),
    ),
    "Marian": Kind(roles=_ANGLED),
    "Llama": Kind(roles={"unk": "<unk>", "bos": "<s>", "eos": "</s>"}),
}
