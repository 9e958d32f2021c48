"""The website: the book, the explorer and the practice pages, in one static folder."""

import contextlib
import functools
import http.server
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tutorials.tools.pages import PageError
from tutorials.tools.site import apps

_MARK = ".built-by-numformer"  # only a folder that has this is ever replaced
_NEEDS = ("sphinx", "myst_parser", "furo")


def build(out: Path, address: str = "") -> None:
    """`address` is where the site will be. The notebooks then install numformer from it."""
    if not all(map(find_spec, _NEEDS)):
        raise PageError('the site needs its extra; run: pip install -e ".[site]"')
    if not (shutil.which("npm") and shutil.which("node")):
        raise PageError("the site needs Node.js 20 or newer, with npm, and there is none on PATH")
    if address and "://" not in address:
        raise PageError(f"--address must begin with https://, not {address!r}")
    if out.exists() and not (out / _MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise PageError(f"{out} is there already, and is no site of ours; give another --out")
    from tutorials.tools.site import book

    with tempfile.TemporaryDirectory(prefix="numformer-site-") as place:
        work, site = Path(place), Path(place, "site")
        print("1. Fetching Pyodide, NumPy, KaTeX, CodeMirror and reveal.js", flush=True)
        apps.fetch(work)
        print("2. Building the explorer and the practice pages", flush=True)
        wheel = apps.write(work, site)
        print("3. Building the book and its slides", flush=True)
        book.write(work, site, wheel, address and address.rstrip("/") + "/")
        (site / _MARK).touch()
        (site / ".nojekyll").touch()  # or GitHub Pages may leave out the folders that begin with _
        if out.exists():
            for old in out.iterdir():  # the folder itself may be served, or be a link
                shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
        shutil.copytree(site, out, dirs_exist_ok=True)


class Handler(http.server.SimpleHTTPRequestHandler):
    # Windows takes these from its registry, where they are often wrong, and a browser then refuses.
    extensions_map = {
        ".js": "text/javascript",
        ".mjs": "text/javascript",
        ".wasm": "application/wasm",
    }

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the reader has gone on to another page
            super().handle()


def server_for(folder: Path, port: int) -> http.server.ThreadingHTTPServer:
    """For this computer alone."""
    handler = functools.partial(Handler, directory=str(folder.resolve()))
    return http.server.ThreadingHTTPServer(("127.0.0.1", port), handler)
