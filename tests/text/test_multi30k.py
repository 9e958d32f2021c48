import gzip
import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pooch
import pytest
import requests

from numformer.cli import main
from numformer.support.errors import InputError
from numformer.text import multi30k
from numformer.text.grammar import generate_pairs
from tests.builders import QUICK


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A local server with generated files under Multi30k's names. Yields its folder."""
    folder = tmp_path / "server"
    folder.mkdir()
    for name in multi30k.SHA256:
        lines = [pair[".de." in name] + "\n" for pair in generate_pairs(30, len(name))]
        contents = gzip.compress("".join(lines).encode())
        (folder / name).write_bytes(contents)
        monkeypatch.setitem(multi30k.SHA256, name, hashlib.sha256(contents).hexdigest())
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NUMFORMER_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_train_and_evaluate_download_once(served, tmp_path):
    train = ["train", "multi30k", "--out", str(tmp_path / "run"), "--steps", "1", *QUICK]
    assert main(train) == 0
    assert main(["evaluate", "multi30k", "--model", str(tmp_path / "run")]) == 0
    assert len(list(tmp_path.glob("cache/multi30k/*.gz"))) == 6
    shutil.rmtree(served)
    assert main([*train, "--overwrite"]) == 0


def test_the_first_releases_cache_on_windows_is_still_found(served, tmp_path, monkeypatch):
    earlier = shutil.move(served, tmp_path / "local" / "numformer" / "multi30k")
    monkeypatch.delenv("NUMFORMER_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "local"))
    assert multi30k.files("val") == [earlier / "val.en.gz", earlier / "val.de.gz"]


def test_a_damaged_cache_is_fetched_again(served):
    english, _ = multi30k.files("val")
    english.write_bytes(b"damaged")
    assert multi30k.files("val")[0].read_bytes() == (served / "val.en.gz").read_bytes()


@pytest.mark.parametrize("fault, message", [("changed", "hash"), ("missing", "404")])
def test_a_failure_keeps_nothing_and_says_how_to_use_local_files(served, tmp_path, fault, message):
    (served / "val.en.gz").unlink()
    if fault == "changed":
        (served / "val.en.gz").write_bytes(b"other")
    with pytest.raises(InputError, match=f"(?s){message}.*local files: numformer train"):
        multi30k.files("val")
    assert not list(tmp_path.glob("cache/**/*.gz*"))


def test_downloads_trust_their_own_certificates_and_not_pythons():
    """python.org's Python for the Mac comes with none. pooch uses requests, which brings them."""
    assert isinstance(pooch.core.choose_downloader(multi30k.URL), pooch.HTTPDownloader)
    assert b"BEGIN CERTIFICATE" in Path(requests.certs.where()).read_bytes()
