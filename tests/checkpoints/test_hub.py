"""Fetching models, through the real client, from a small stand-in for the Hub on localhost."""

import errno
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download, hf_api

import heedful
from heedful import HeedfulError
from heedful.checkpoints.files import find
from tests.support import edit_json, small_checkpoint

NAME, COMMIT = "someone/small", "1" * 40


class Hub(ThreadingHTTPServer):
    """Serves `folder` as the model NAME. `refusals` maps a part of a path to a status and code."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.refusals, self.fetched = folder, {}, []
        self.cut = None  # a file whose download breaks off
        self.awake = threading.Event()
        self.awake.set()

    def stop(self):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that gave up has closed its end."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.awake.wait()
        refusal = next((answer for part, answer in hub.refusals.items() if part in path), None)
        if refusal or NAME not in path:
            status, code = refusal or (401, "RepoNotFound")
            return self.answer(b"{}", status, {"X-Error-Code": code})
        found = (file for file in hub.folder.rglob("*") if file.is_file())
        files = {file.relative_to(hub.folder).as_posix(): file.read_bytes() for file in found}
        if match := re.search("/resolve/[^/]+/(.*)", path):
            body = files[match[1]]
            hub.fetched += [match[1]] * (self.command == "GET")
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
            return self.answer(body, 200, headers, cut=match[1] == hub.cut)
        listed = {"id": NAME, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        tree = [dict(type="file", path=name, size=len(x), oid=COMMIT) for name, x in files.items()]
        return self.answer(json.dumps(tree if "/tree/" in path else listed).encode(), 200, {})

    do_HEAD = do_GET

    def answer(self, body, status, headers, cut=False):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET" and not cut:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    small_checkpoint(tmp_path / "served")
    server = Hub(tmp_path / "served")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)  # between retries
    yield server
    server.stop()


def refusal(name=NAME, **options):
    with pytest.raises(HeedfulError) as error:
        heedful.load(name, **options)
    assert "\n" not in str(error.value)
    return str(error.value)


def test_a_model_is_fetched_once_and_then_opens_without_the_network(hub):
    assert heedful.load(NAME).config.width == 8
    hub.stop()
    assert heedful.load(NAME).config.width == 8


def test_a_missing_model_or_revision_is_named(hub):
    assert re.search("someone/smal. .*spelling.*hf auth login", refusal("someone/smal"))
    hub.refusals["/v9"] = 404, "RevisionNotFound"
    assert "no revision v9. Check --revision" in refusal(revision="v9")


@pytest.mark.parametrize(
    ("part", "status", "code", "step"),
    [
        ("/resolve/", 401, "GatedRepo", f"Accept its terms at https://huggingface.co/{NAME}"),
        ("model.safetensors", 403, "GatedRepo", "Accept its terms"),
        ("model.safetensors", 403, "", "answered 403. Check your access"),
        ("/api/", 429, "", "answered 429. Try again later"),
        ("/resolve/", 503, "", "answered 503. Try again later"),
    ],
)
def test_each_refusal_by_the_hub_says_what_to_do(hub, part, status, code, step):
    hub.refusals[part] = status, code
    assert step in refusal()


def test_a_network_that_is_absent_silent_or_switched_off_gives_one_message(
    hub, monkeypatch, caplog
):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
    hub.awake.clear()
    assert "Check the connection" in refusal()
    hub.stop()
    assert "Check the connection" in refusal()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "Unset HF_HUB_OFFLINE" in refusal()
    assert not caplog.records


def test_a_download_that_breaks_off_is_not_used_and_can_be_repeated(hub):
    hub.cut = "model.safetensors"
    assert "try again" in refusal()
    hub.cut = None
    assert heedful.load(NAME).config.width == 8


def test_the_advice_for_a_file_cut_short_in_the_cache_works(hub):
    weights = find(NAME) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    named = re.search("delete (.*) and fetch it again", refusal())[1]
    (weights if named == "it" else Path(named)).unlink()
    assert heedful.load(NAME).config.width == 8


def test_a_full_disk_is_not_blamed_on_the_network(hub, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", full)
    assert re.search("No space left.*HF_HOME", refusal())


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    edit_json(hub.folder / "config.json", model_type="mamba")
    assert re.search("'mamba' is not implemented.* loads .*bert", refusal())
    assert hub.fetched == ["config.json"]


def test_a_model_in_another_format_is_refused_with_what_to_name_instead(hub):
    (hub.folder / "config.json").rename(hub.folder / "adapter_config.json")
    assert "the model that it was made from" in refusal()
    assert not hub.fetched


@pytest.mark.parametrize(
    ("needed", "unneeded"),
    [
        (
            "model.safetensors tokenizer.json modules.json 1_Pooling/config.json",
            "pytorch_model.bin tf_model.h5 vocab.txt custom.py onnx/config.json",
        ),
        ("pytorch_model.bin.index.json pytorch_model-1-of-2.bin spiece.model", "rust_model.ot"),
        ("source.spm target.spm vocab.json target_vocab.json tokenizer.json", "README.md"),
    ],
)
def test_only_the_needed_files_are_fetched(hub, needed, unneeded):
    for name in ("model.safetensors", "vocab.txt"):
        (hub.folder / name).unlink()
    for name in f"{needed} {unneeded}".split():
        (hub.folder / name).parent.mkdir(exist_ok=True)
        (hub.folder / name).write_text(name)
    find(NAME)
    assert sorted(hub.fetched) == sorted(["config.json", *needed.split()])
