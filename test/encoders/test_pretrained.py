"""Pinned encoders, through the hub's own client and a small hub on this machine."""

import hashlib
import shutil
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import constants, hf_hub_download

from position3d_ros import ModelError
from position3d_ros.cli import download
from position3d_ros.cli.main import main
from position3d_ros.encoders import checksums, pretrained
from position3d_ros.encoders.checksums import Checksum
from position3d_ros.encoders.pretrained import MINILM, SIGLIP, UNPINNED_FILE, Pretrained

PINNED, LATER = "a" * 40, "b" * 40
WEIGHTS = "model.safetensors"
FILES = {"config.json": b"{}", WEIGHTS: np.random.default_rng(0).bytes(100_000)}
DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[:-1],
    "blank": lambda data: bytes(len(data)),
    "one byte": lambda data: data[:1000] + bytes([data[1000] ^ 1]) + data[1001:],  # which no fingerprint reads
}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, (revision, name) = self.server.hub, self.path.split("/")[-2:]
        hub.requests.append((self.command, name))
        commit = hub.main if revision == "main" else revision
        data = hub.commits.get(commit, {}).get(name, b"")
        self.send_response(200 if data else 404)
        facts = {"X-Repo-Commit": commit, "ETag": hashlib.sha256(data).hexdigest()}
        for header in (facts if data else {"X-Error-Code": "RevisionNotFound"}).items():
            self.send_header(*header)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Its main branch has moved on to other weights."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.hub = SimpleNamespace(main=LATER, commits={PINNED: FILES, LATER: FILES | {WEIGHTS: b"other"}}, requests=[])
    endpoint = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(pretrained, "hf_hub_download", partial(hf_hub_download, endpoint=endpoint, token=False))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    Thread(target=server.serve_forever, args=[0.01]).start()
    yield server.hub
    server.shutdown()
    server.server_close()


@pytest.fixture
def encoder(hub, tmp_path, monkeypatch):
    """`position3d download` takes it for all the encoders."""
    monkeypatch.setattr(checksums, "_BLOCK", 16)
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    encoder = Pretrained("some/encoder", "SOME_ENCODER", PINNED, {name: Checksum.of(tmp_path / name) for name in FILES})
    monkeypatch.setattr(download, "ENCODERS", [encoder])
    monkeypatch.setattr(download, "Grounder", lambda device: None)
    monkeypatch.setattr(download, "Watch", lambda _: SimpleNamespace(warm_up=encoder.folder))
    return encoder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_pinned_revision_is_fetched_once_and_a_start_hashes_nothing_whole(hub, encoder, monkeypatch):
    folder = encoder.folder()
    assert contents(folder) == FILES
    hub.requests.clear()
    assert main(["download"]) == 0
    monkeypatch.delattr(checksums, "_sha256")
    assert encoder.folder() == folder and not hub.requests


def test_another_commit_serves_only_if_it_has_the_pinned_files(hub, encoder):
    del hub.commits[PINNED]
    with pytest.raises(ModelError, match=r"model\.safetensors is not that of revision aaaaaaa"):
        encoder.folder()
    assert encoder.local_folder() is None
    hub.main = "c" * 40
    hub.commits[hub.main] = FILES
    assert encoder.folder().name == hub.main
    hub.requests.clear()
    assert contents(encoder.folder()) == FILES and not hub.requests


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("place", ["cache", "--to", "variable"])
def test_download_mends_a_damaged_file(hub, encoder, place, damage, tmp_path, monkeypatch):
    folders = [encoder.folder()]
    if place != "cache":
        folders.append(encoder.copy_into(tmp_path / "copy"))
    if place == "variable":
        monkeypatch.setenv(encoder.variable, str(folders[1]))
    for folder in folders:
        (folder / WEIGHTS).write_bytes(DAMAGE[damage](FILES[WEIGHTS]))
    with pytest.raises(ModelError, match=r"model\.safetensors is damaged.*run `position3d download`"):
        encoder.local_folder(thorough=True) if damage == "one byte" else encoder.folder()
    hub.requests.clear()
    assert main(["download", *["--to", str(tmp_path / "copy")] * (place == "--to")]) == 0
    assert all(contents(folder) == FILES for folder in folders)
    assert [name for command, name in hub.requests if command == "GET"] == [WEIGHTS]


def test_a_users_own_weights_are_never_overwritten_and_serve_only_on_purpose(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv(encoder.variable, str(tmp_path))
    assert encoder.folder() == tmp_path
    (tmp_path / WEIGHTS).write_bytes(b"tuned")
    for step in (encoder.folder, encoder.repair):
        with pytest.raises(ModelError, match="download --to DIR`, and set SOME_ENCODER"):
            step()
    (tmp_path / UNPINNED_FILE).touch()
    encoder.repair()
    assert (encoder.folder() / WEIGHTS).read_bytes() == b"tuned"
    (tmp_path / "config.json").unlink()
    with pytest.raises(ModelError, match=r"lacks config\.json"):
        encoder.folder()


def test_a_read_only_cache_is_named_and_a_copy_does_without_it(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / WEIGHTS / "cache"))  # not even root can make this
    with pytest.raises(ModelError, match="is read-only: set HF_HOME"):
        encoder.folder()
    assert contents(encoder.copy_into(tmp_path / "copy")) == FILES


def test_a_failed_download_says_how_to_supply_a_folder(encoder, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no route\nto the hub")

    monkeypatch.setattr(pretrained, "hf_hub_download", refuse)
    with pytest.raises(ModelError, match=r"download some/encoder \(no route\).*download --to DIR.*set SOME_ENCODER"):
        encoder.folder()


def test_an_encoder_that_does_not_load_says_to_download(encoder):
    with pytest.raises(ModelError, match=r"cannot load the encoder.*run `position3d download`"):
        encoder.load(torch.device("cpu"), torch.float32)


def test_the_real_encoders_need_no_network(monkeypatch, tmp_path):
    folders = [encoder.folder() for encoder in (SIGLIP, MINILM)]
    monkeypatch.delattr(pretrained, "hf_hub_download")
    monkeypatch.delattr(pretrained, "snapshot_download")
    assert [SIGLIP.folder(), pretrained.fetch(MINILM.name)] == folders
    monkeypatch.setenv(MINILM.variable, str(shutil.copytree(folders[1], tmp_path / "copy")))
    assert MINILM.local_folder(thorough=True) == tmp_path / "copy"
