"""Serving a built site and opening it in a browser, for the tests and the benchmark."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tutorials.tools.site import server_for

_NAMES = {
    "CHROMIUM": ("chromium", "chromium-browser", "google-chrome", "chrome"),
    "FIREFOX": ("firefox-esr", "firefox"),
}


def find_browser(variable: str) -> str | None:
    return os.environ.get(variable) or next(filter(None, map(shutil.which, _NAMES[variable])), None)


@contextmanager
def served(site: Path) -> Iterator[str]:
    """Its address, which is below the server's root, as on GitHub Pages."""
    with server_for(site.parent, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        finally:
            server.shutdown()


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright  # only now: the quick tests do without it

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_browser("CHROMIUM"))


@contextmanager
def firefox(folder: Path) -> Iterator[Any]:
    """It downloads into `folder`. Playwright would need a Firefox of its own making."""
    from marionette_driver.marionette import Marionette

    prefs = {"browser.download.dir": str(folder), "browser.download.folderList": 2}
    log = str(folder / "gecko.log")
    driver = Marionette(
        bin=find_browser("FIREFOX"), port=0, headless=True, prefs=prefs, gecko_log=log
    )
    try:
        driver.start_session({"strictFileInteractability": False})
        driver.timeout.implicit = 120
        yield driver
    finally:
        driver.cleanup()


def wait_for(page: Any, selector: str) -> None:
    """Playwright's own wait looks only twice a second, which would spoil a timing."""
    script = "selector => document.querySelector(selector)"
    page.wait_for_function(script, arg=selector, polling=10, timeout=180_000)


def wait_for_python(page: Any) -> None:
    wait_for(page, "#python[data-state=ready]")


def wait_for_walk(page: Any) -> None:
    wait_for(page, "main[aria-busy=false]")
