"""Building a checkpoint's tokenizer from whichever files it has, as `transformers` would."""

import re
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, decoders, models, normalizers, processors

from heedful.checkpoints.files import read_json, reading
from heedful.checkpoints.tokenizer_kinds import KINDS, Kind, Roles, Settings
from heedful.errors import HeedfulError
from heedful.text.chat import ChatTemplate
from heedful.text.tokenizer import SentencePieces, Subwords, Tokenizer


def load_tokenizers(folder: Path, default_class: str) -> tuple[Tokenizer, Tokenizer]:
    """The tokenizer for what the model reads, and the one for what it writes."""
    settings = read_json(folder / "special_tokens_map.json")
    settings |= read_json(folder / "tokenizer_config.json")
    with reading(folder):
        name = re.sub("Tokenizer(Fast)?$", "", settings.get("tokenizer_class") or default_class)
        kind = KINDS.get(name, Kind())
        roles = _roles(kind, settings)
        if name == "Marian":
            source, target = (_marian(folder, s, settings, roles) for s in ("source", "target"))
            return source, target
        if (path := folder / "tokenizer.json").exists():
            with reading(path):
                backend = tokenizers.Tokenizer.from_file(str(path))
        elif kind.algorithm:
            backend = _from_vocabulary(folder, kind, settings, roles)
        else:
            raise HeedfulError(
                f"{folder} has no tokenizer.json, and {name}Tokenizer is not implemented."
            )
        _add_tokens(backend, folder, settings, roles)
        if kind.algorithm and isinstance(backend.model, kind.algorithm):
            _configure(backend, kind, settings, roles)
        bytewise = isinstance(backend.decoder, decoders.ByteLevel)  # every text can be spelt
        tokenizer = Subwords(backend, None if bytewise else roles.get("unk"), roles.get("mask"))
        tokenizer.chat = _chat_template(folder, settings, roles)
    return tokenizer, tokenizer


def _roles(kind: Kind, settings: Settings) -> Roles:
    own = {
        key.removesuffix("_token"): _spelling(value)
        for key, value in settings.items()
        if key.endswith("_token") and isinstance(value, str | dict)
    }
    return kind.roles | {kind.renamed.get(role, role): token for role, token in own.items()}


def _chat_template(folder: Path, settings: Settings, roles: Roles) -> ChatTemplate | None:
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


def _from_vocabulary(folder: Path, kind: Kind, settings: Settings, roles: Roles) -> Any:
    if kind.algorithm is models.WordPiece:
        lines = Path(_file(folder, "vocab.txt")).read_text("utf-8").removesuffix("\n").split("\n")
        vocabulary = {token: index for index, token in enumerate(lines)}
        return tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token=roles["unk"]))
    if kind.algorithm is models.BPE:
        files = _file(folder, "vocab.json"), _file(folder, "merges.txt")
        return tokenizers.Tokenizer(models.BPE.from_file(*files))
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    proto = ModelProto.FromString(Path(_file(folder, kind.pieces)).read_bytes())
    first, skipped, last = kind.around(settings, roles)
    pieces = [(piece.piece, piece.score) for piece in proto.pieces[skipped:]]
    pieces = [(token, 0.0) for token in first] + pieces + [(token, 0.0) for token in last]
    unknown = [token for token, _ in pieces].index(roles["unk"])
    backend = tokenizers.Tokenizer(models.Unigram(pieces, unknown))
    backend.add_special_tokens(first + last)
    if table := proto.normalizer_spec.precompiled_charsmap:
        backend.normalizer = normalizers.Precompiled(table)
    return backend


def _add_tokens(backend: Any, folder: Path, settings: Settings, roles: Roles) -> None:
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


def _configure(backend: Any, kind: Kind, settings: Settings, roles: Roles) -> None:
    """The steps around the subword algorithm. tokenizer_config.json outranks tokenizer.json."""
    kind.steps(backend, settings)
    single, pair = (settings.get("add_bos_token") and kind.with_start) or kind.templates
    used = roles.keys() & re.split("[ :]", pair)
    ids = [(role, backend.token_to_id(roles[role])) for role in used]
    backend.post_processor = processors.TemplateProcessing(single, pair, ids)


def _marian(folder: Path, side: str, settings: Settings, roles: Roles) -> Tokenizer:
    import sentencepiece

    own = side == "target" and settings.get("separate_vocabs")
    vocabulary = read_json(Path(_file(folder, "target_vocab.json" if own else "vocab.json")))
    processor = sentencepiece.SentencePieceProcessor(model_file=_file(folder, f"{side}.spm"))
    return SentencePieces(processor, vocabulary, roles["eos"], roles["unk"])
