"""Building a checkpoint's tokenizer from whichever files it has, as `transformers` would."""

import re
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors

from heedful import limits
from heedful.checkpoints.files import read_json, reading
from heedful.errors import HeedfulError
from heedful.text.chat import ChatTemplate
from heedful.text.tokenizer import SentencePieces, Subwords, Tokenizer

_SAME_AS = {"DistilBert": "Bert", "Electra": "Bert", "Bart": "Roberta"}
_ANGLED = {"unk": "<unk>", "pad": "<pad>", "eos": "</s>"}
_ROBERTA = {**_ANGLED, "bos": "<s>", "cls": "<s>", "sep": "</s>", "mask": "<mask>"}
_XLNET_ENDS = {"paragraph": "<eop>", "document": "<eod>"}
_KINDS = {  # the subword algorithm, and the control tokens' default spellings
    "Bert": (models.WordPiece, {r: f"[{r.upper()}]" for r in ("unk", "pad", "cls", "sep", "mask")}),
    "GPT2": (models.BPE, {"eos": "<|endoftext|>", "bos": "<|endoftext|>"}),
    "Roberta": (models.BPE, _ROBERTA),
    "XLMRoberta": (models.Unigram, _ROBERTA),
    "T5": (models.Unigram, _ANGLED),
    "Pegasus": (models.Unigram, {**_ANGLED, "sentence": "<mask_1>", "word": "<mask_2>"}),
    "XLNet": (models.Unigram, {**_ROBERTA, "cls": "<cls>", "sep": "<sep>"} | _XLNET_ENDS),
    "Marian": (None, _ANGLED),
    "Llama": (None, {"unk": "<unk>", "bos": "<s>", "eos": "</s>"}),  # as tokenizer.json has it
}


def load_tokenizers(folder: Path, default_class: str) -> tuple[Tokenizer, Tokenizer]:
    """The tokenizer for what the model reads, and the one for what it writes."""
    settings = read_json(folder / "special_tokens_map.json")
    settings |= read_json(folder / "tokenizer_config.json")
    with reading(folder):
        kind = re.sub("Tokenizer(Fast)?$", "", settings.get("tokenizer_class") or default_class)
        kind = _SAME_AS.get(kind, kind)
        algorithm, roles = _KINDS.get(kind, (None, {}))
        roles = roles | {
            key.removesuffix("_token"): _spelling(value)
            for key, value in settings.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        if kind == "Pegasus":  # it writes missing sentences, and has no head for masked words
            roles["word"] = roles.pop("mask", roles["word"])
        if kind == "Marian":
            return _marian(folder, "source", settings, roles), _marian(
                folder, "target", settings, roles
            )
        if (folder / "tokenizer.json").exists():
            with reading(folder / "tokenizer.json"):
                backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:
            backend = _from_vocabulary(folder, kind, settings, roles)
        _add_tokens(backend, folder, settings, roles)
        if algorithm and isinstance(backend.model, algorithm):
            _configure(backend, kind, settings, roles)
        bytewise = isinstance(backend.decoder, decoders.ByteLevel)  # every text can be spelt
        tokenizer = Subwords(backend, None if bytewise else roles.get("unk"), roles.get("mask"))
        tokenizer.chat = _chat_template(folder, settings, roles)
    return tokenizer, tokenizer


def _chat_template(
    folder: Path, settings: dict[str, Any], roles: dict[str, str]
) -> ChatTemplate | None:
    path = folder / "chat_template.jinja"
    source = path.read_text("utf-8-sig") if path.exists() else settings.get("chat_template")
    if isinstance(source, list):
        source = next((named["template"] for named in source if named["name"] == "default"), None)
    tokens = {f"{role}_token": spelling for role, spelling in roles.items()}
    return ChatTemplate(source, tokens) if source else None


def _spelling(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else token["content"]


def _file(folder: Path, name: str) -> str:
    if not (folder / name).exists():
        raise HeedfulError(f"{folder} has no tokenizer: it needs tokenizer.json or {name}.")
    return str(folder / name)


def _from_vocabulary(
    folder: Path, kind: str, settings: dict[str, Any], roles: dict[str, str]
) -> Any:
    if kind == "Bert":
        lines = Path(_file(folder, "vocab.txt")).read_text("utf-8").removesuffix("\n").split("\n")
        vocabulary = {token: index for index, token in enumerate(lines)}
        return tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token=roles["unk"]))
    if kind in ("GPT2", "Roberta"):
        files = _file(folder, "vocab.json"), _file(folder, "merges.txt")
        return tokenizers.Tokenizer(models.BPE.from_file(*files))
    if kind not in ("T5", "XLMRoberta", "Pegasus", "XLNet"):
        raise HeedfulError(
            f"{folder} has no tokenizer.json, and {kind}Tokenizer is not implemented."
        )
    from sentencepiece import sentencepiece_model_pb2

    path = _file(folder, "sentencepiece.bpe.model" if kind == "XLMRoberta" else "spiece.model")
    proto = sentencepiece_model_pb2.ModelProto.FromString(Path(path).read_bytes())
    first, skipped, last = _around_pieces(kind, settings, roles)
    pieces = [(piece.piece, piece.score) for piece in proto.pieces[skipped:]]
    pieces = [(token, 0.0) for token in first] + pieces + [(token, 0.0) for token in last]
    unknown = [token for token, _ in pieces].index(roles["unk"])
    backend = tokenizers.Tokenizer(models.Unigram(pieces, unknown))
    backend.add_special_tokens(first + last)
    if table := proto.normalizer_spec.precompiled_charsmap:
        backend.normalizer = normalizers.Precompiled(table)
    return backend


def _around_pieces(
    kind: str, settings: dict[str, Any], roles: dict[str, str]
) -> tuple[list[str], int, list[str]]:
    """Tokens before a SentencePiece model's own, how many of those they replace, tokens after."""
    extra = settings.get("offset", 103) if kind == "Pegasus" else settings.get("extra_ids", 100)
    limits.require_within("The number of extra tokens", extra, limits.CONFIG["vocabulary"] // 64)
    if kind == "T5":
        return [], 0, [f"<extra_id_{i}>" for i in reversed(range(extra))]
    if kind == "XLMRoberta":
        return [roles[role] for role in ("bos", "pad", "eos", "unk")], 3, [roles["mask"]]
    if kind == "Pegasus":
        named = [roles[role] for role in ("pad", "eos", "sentence", "word")]
        return [*named, *(f"<unk_{i}>" for i in range(2, extra))], 2, []
    return [], 0, []


def _add_tokens(
    backend: Any, folder: Path, settings: dict[str, Any], roles: dict[str, str]
) -> None:
    """Register the control tokens, and any words that were added after pre-training."""
    listed = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or []
    listed = listed.values() if isinstance(listed, dict) else listed
    controls = list(dict.fromkeys([*roles.values(), *map(_spelling, listed)]))
    added = {i: {"content": word} for word, i in read_json(folder / "added_tokens.json").items()}
    added |= {int(i): token for i, token in settings.get("added_tokens_decoder", {}).items()}
    known = backend.get_added_tokens_decoder()
    for index in sorted(added.keys() - known.keys()):
        token = AddedToken(**{"special": added[index]["content"] in controls, **added[index]})
        (backend.add_special_tokens if token.special else backend.add_tokens)([token])
        if backend.token_to_id(token.content) != index:
            raise HeedfulError(
                f"In {folder}, the added token {token.content} cannot have id {index}."
            )
    special = {token.content for token in known.values() if token.special}
    present = [c for c in controls if c not in special and backend.token_to_id(c) is not None]
    backend.add_special_tokens(present)


def _configure(backend: Any, kind: str, settings: dict[str, Any], roles: dict[str, str]) -> None:
    """The steps around the subword algorithm. tokenizer_config.json outranks tokenizer.json."""
    if kind == "Bert":
        backend.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
            lowercase=settings.get("do_lower_case", True),
        )
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece(cleanup=False)
    elif kind in ("GPT2", "Roberta"):
        backend.normalizer, backend.decoder = None, decoders.ByteLevel()
        spaced = bool(settings.get("add_prefix_space"))
        if not isinstance(backend.pre_tokenizer, pre_tokenizers.Sequence):  # SmolLM2 parts digits
            backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=spaced)
    else:
        _configure_unigram(backend, kind, settings)
    start = "bos " * bool(settings.get("add_bos_token"))
    single, pair = {
        "Bert": ("cls $A sep", "cls $A sep $B:1 sep:1"),
        "GPT2": (f"{start}$A", f"{start}$A {start}$B"),
        "Roberta": ("cls $A sep", "cls $A sep sep $B sep"),
        "XLMRoberta": ("bos $A eos", "bos $A eos eos $B eos"),
        "T5": ("$A eos", "$A eos $B eos"),
        "Pegasus": ("$A eos", "$A $B eos"),
        "XLNet": ("$A sep cls:2", "$A sep $B:1 sep:1 cls:2"),
    }[kind]
    ids = [
        (role, backend.token_to_id(roles[role])) for role in roles if role in re.split("[ :]", pair)
    ]
    backend.post_processor = processors.TemplateProcessing(single, pair, ids)


def _configure_unigram(backend: Any, kind: str, settings: dict[str, Any]) -> None:
    own = backend.normalizer
    if isinstance(own, normalizers.Sequence):
        steps = [step for step in own if isinstance(step, normalizers.Precompiled)][:1]
    else:
        steps = [own] if own else []
    if kind == "XLNet":
        quotes = normalizers.Replace(Regex("``|''"), '"')
        plain = (
            [] if settings.get("keep_accents") else [normalizers.NFKD(), normalizers.StripAccents()]
        )
        lower = [normalizers.Lowercase()] if settings.get("do_lower_case") else []
        steps = [quotes, *plain, *lower, *steps]
    scheme = "always" if kind != "XLMRoberta" or settings.get("add_prefix_space", True) else "never"
    words = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
    backend.decoder = decoders.Metaspace(prepend_scheme=scheme)
    if kind == "Pegasus":  # it keeps a space at the end, and spells a line break <n>
        steps = [
            *(steps or [normalizers.Replace("\n", " ")]),
            normalizers.Replace(Regex(" +"), " "),
        ]
        words = words[1:]
        backend.decoder = decoders.Sequence([backend.decoder, decoders.Replace("<n>", "\n")])
    backend.normalizer = normalizers.Sequence(steps) if steps else None
    backend.pre_tokenizer = pre_tokenizers.Sequence(words)


def _marian(folder: Path, side: str, settings: dict[str, Any], roles: dict[str, str]) -> Tokenizer:
    import sentencepiece

    own = side == "target" and settings.get("separate_vocabs")
    vocabulary = read_json(Path(_file(folder, "target_vocab.json" if own else "vocab.json")))
    processor = sentencepiece.SentencePieceProcessor(model_file=_file(folder, f"{side}.spm"))
    return SentencePieces(processor, vocabulary, roles["eos"], roles["unk"])
