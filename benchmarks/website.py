"""The built site in Chromium: what a page loads, and how long a reader waits.

python -m benchmarks.website build/site [--sentences FILE] [--picture tutorials/images/explorer.png]
"""

import argparse
import io
import statistics
import time
from pathlib import Path
from typing import Any

from PIL import Image

import numformer as nf
from tutorials.tools.site.driving import chromium, served, wait_for, wait_for_python, wait_for_walk

SENTENCES = [
    "A girl laughs.",
    "A woman reads a book on a train.",
    "Two children play with a red ball in the park.",
    "An old man in a green coat feeds the birds beside a frozen lake.",
    "A group of young people in bright shirts is waiting for a bus on a busy street at night.",
    "Three workers in orange vests and white helmets are standing next to a large yellow machine, "
    "while a woman with a small dog walks past them on the other side of the road.",
]
PLACE = "#stop=decoder.layers.1.cross_attention.sublayer.heads.attention&going=back&head=1"
# Each move, up to the frame that shows it, in milliseconds. It goes inside wherever it can.
EVERY_STOP = """async () => {
  const times = [];
  const isOpen = (id) => document.getElementById(id).ariaDisabled === "false";
  while (isOpen("next")) {
    const isEnd = location.hash.includes("stop=model") && location.hash.includes("back");
    const start = performance.now();
    document.getElementById(isOpen("inside") && !isEnd ? "inside" : "next").click();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("--sentences", type=Path, help="English, one a line; 100 are timed")
    parser.add_argument("--picture", type=Path, help="only take the README's picture")
    args = parser.parse_args()
    with served(args.site.resolve()) as home, chromium() as browser:
        if args.picture:
            page = browser.new_page(viewport={"width": 1280, "height": 1020})
            page.goto(f"{home}explorer.html{PLACE}")
            wait_for_python(page)
            Image.open(io.BytesIO(page.screenshot())).quantize().save(args.picture, optimize=True)
            return
        chapters = [p.relative_to(args.site) for p in args.site.rglob("tutorials/[0-9]*.html")]
        sizes = [loaded_by(browser, home + page.as_posix()) / 1e3 for page in chapters]
        print(f"A chapter, before pictures: {min(sizes):.0f} to {max(sizes):.0f} kB")
        for name in ("explorer", "practice"):
            print(f"The {name}: {loaded_by(browser, f'{home}{name}.html') / 1e6:.1f} MB")
        lines = args.sentences and args.sentences.read_text(encoding="utf-8").splitlines()[:100]
        time_the_explorer(browser.new_page(), home, lines or SENTENCES)


def loaded_by(browser: Any, address: str) -> int:
    """Bytes with an empty cache and no compression, pictures apart."""
    context, responses = browser.new_context(), []
    context.on("response", lambda response: responses.append(response))
    page = context.new_page()
    page.goto(address, wait_until="networkidle")
    if page.locator("#python").count():
        wait_for_python(page)
    sizes = {each.url: int(each.headers["content-length"]) for each in responses if each.ok}
    context.close()
    return sum(size for url, size in sizes.items() if not url.endswith(".png"))


def time_the_explorer(page: Any, home: str, sentences: list[str]) -> None:
    start = time.perf_counter()
    page.goto(f"{home}explorer.html")
    wait_for(page, ".stop canvas")
    print(f"The recorded example shows after {time.perf_counter() - start:.1f} s")
    wait_for_python(page)
    print(f"Python is ready after {time.perf_counter() - start:.1f} s")
    moves = page.evaluate(EVERY_STOP)
    print(f"{len(moves)} moves: median {statistics.median(moves):.0f} ms, most {max(moves):.0f} ms")

    tokenizer, times = nf.load().tokenizer, []
    for sentence in sentences:
        page.fill("#source", sentence)
        start = time.perf_counter()
        page.keyboard.press("Enter")
        wait_for_walk(page)
        times.append(time.perf_counter() - start)
        if len(sentences) < 10:
            print(f"{len(tokenizer.encode(sentence)):3} tokens: {times[-1]:.2f} s")
    quick = sum(seconds < 2 for seconds in times)
    print(
        f"A new sentence: median {statistics.median(times):.2f} s, most {max(times):.2f} s; "
        f"{quick} of {len(times)} under 2 s"
    )

    page.click("[data-view=train]")
    start = time.perf_counter()
    page.click("#start")
    page.wait_for_selector("text=Train again", timeout=300_000)
    print(f"Training: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
