"""Real checkpoints beside the transformers library: python -m benchmarks.published [CASE ...]

`match` compares the outputs of five models, `speed` times GPT-2 in turn, `t5` compares and times
t5-small's translations, and `memory` gives the peak of some commands, on Linux. The models are
downloaded the first time.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import numformer as nf
from benchmarks.multi30k import read_split
from numformer.text.multi30k import TEST_SPLIT

GPT2, LLAMA = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"
BERT = "google-bert/bert-base-uncased"
T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
PROMPT, NEW_TOKENS = "The first thing to know about a gradient is that", 64


def match() -> None:
    import torch
    from transformers import (
        AutoModelForCausalLM,
        AutoModelForMaskedLM,
        AutoModelForSeq2SeqLM,
        AutoTokenizer,
    )

    for name in (GPT2, LLAMA, BERT):
        cls = AutoModelForMaskedLM if name == BERT else AutoModelForCausalLM
        ours, theirs = nf.load_pretrained(name), cls.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
        ids = tokenizer(PROMPT, return_tensors="pt").input_ids
        assert ours.tokenizer.encode(PROMPT) == ids[0].tolist()
        wanted = theirs(ids).logits.detach().numpy()
        gap = np.abs(ours.model.forward(ids.numpy()) - wanted).max() / np.abs(wanted).max()
        print(f"{name}: logits differ by {gap:.1e} of the largest")
        if name != BERT:
            written = theirs.generate(ids, max_new_tokens=NEW_TOKENS, do_sample=False)[0]
            texts = {
                PROMPT + ours.generate(PROMPT, NEW_TOKENS, temperature=0, cache=c) for c in (0, 1)
            }
            print(
                f"  greedy text is the same, cached or not: {texts == {tokenizer.decode(written)}}"
            )
    for name in (T5, FLAN):
        ours, theirs = nf.load_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
        ids = AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
        assert ours.tokenizer.encode(PROMPT) == ids[0].tolist()
        wanted = theirs(ids, decoder_input_ids=ids).logits.detach().numpy()
        gap = np.abs(ours.model.forward(ids, ids) - wanted).max() / np.abs(wanted).max()
        print(f"{name}: logits differ by {gap:.1e} of the largest")


def in_turn(
    label: str, ours: Callable[[], object], theirs: Callable[[], object], count: int = 7
) -> None:
    def seconds(work: Callable[[], object]) -> float:
        time.sleep(0.5)  # for the other's threads to stop spinning
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    rounds = [(seconds(ours), seconds(theirs)) for _ in range(1 + count)][1:]
    ratios, (mine, other) = [b / a for a, b in rounds], map(median, zip(*rounds, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{label}: {mine:.2f} s against {other:.2f} s, {median(ratios):.2f} times ({spread})")


def speed() -> None:
    import torch
    from transformers import AutoModelForCausalLM

    ours, theirs = nf.load_pretrained(GPT2), AutoModelForCausalLM.from_pretrained(GPT2)
    prompt = torch.tensor([ours.tokenizer.encode(PROMPT)])
    in_turn(
        f"{NEW_TOKENS} greedy tokens",
        lambda: ours.generate(PROMPT, NEW_TOKENS, temperature=0),
        lambda: theirs.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=0),
    )
    ids = np.random.default_rng(0).integers(50257, size=(4, 65))
    adam = nf.Adam(ours.model.train().parameters(), 1e-5, weight_decay=0.01)
    trainer = nf.Trainer(ours.model, adam, ignore_id=None)
    adamw = torch.optim.AdamW(theirs.train().parameters(), 1e-5)

    def their_step() -> None:
        adamw.zero_grad()
        logits = theirs(torch.tensor(ids[:, :-1]), use_cache=False).logits
        torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), torch.tensor(ids[:, 1:]).flatten()
        ).backward()
        adamw.step()

    in_turn("a step of 4 x 64", lambda: trainer.step(ids[:, :-1], ids[:, 1:]), their_step)


def t5() -> None:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    ours, theirs = nf.load_pretrained(T5), AutoModelForSeq2SeqLM.from_pretrained(T5)
    tokenizer = AutoTokenizer.from_pretrained(T5)
    lines = [source for source, _ in read_split(TEST_SPLIT, None)]
    lines.sort(key=lambda line: len(tokenizer(line).input_ids))  # so that they pad as little as we

    def translated(some: list[str], size: int) -> list[str]:
        found = []
        for start in range(0, len(some), size):
            texts = [ours.prefix + line for line in some[start : start + size]]
            batch = tokenizer(texts, padding=True, return_tensors="pt")
            written = theirs.generate(**batch, max_new_tokens=2 * batch.input_ids.shape[1] + 10)
            found += tokenizer.batch_decode(written, skip_special_tokens=True)
        return found

    pairs = zip(ours.translate(lines, 1), translated(lines, 64), strict=True)
    print(f"the same greedy translation: {sum(a == b for a, b in pairs)} of {len(lines)}")
    few = lines[25::50]
    in_turn(
        f"{len(few)} sentences, one at a time",
        lambda: [ours.translate([line], 1) for line in few],
        lambda: translated(few, 1),
        count=5,
    )
    in_turn("test2016", lambda: ours.translate(lines, 1), lambda: translated(lines, 64), count=3)


def memory() -> None:
    with TemporaryDirectory() as out:
        text = Path(out, "text.txt")
        text.write_text(f"{PROMPT} it points uphill.\n" * 3000, encoding="utf-8")
        for label, arguments in {
            "generate": ["generate", PROMPT, "--model", GPT2],
            "generate, past a full context": [
                "generate",
                PROMPT * 120,
                "--tokens=9",
                "--model",
                GPT2,
            ],
            "LoRA": [
                "train",
                text,
                "--from",
                GPT2,
                "--lora=8",
                "--steps=30",
                "--out",
                f"{out}/run",
            ],
            "generate with adapters": ["generate", "--tokens=9", "--model", f"{out}/run"],
            "T5, one sentence": ["translate", PROMPT, "--model", T5],
            "T5, test2016, greedy": ["evaluate", "multi30k", "--beam-size=1", "--model", T5],
            "T5, test2016, beam 5": ["evaluate", "multi30k", "--model", T5],
        }.items():
            print(f"{label}: {peak_of(arguments):,.0f} MB")


def peak_of(arguments: list) -> float:
    """The most megabytes that a numformer command holds. It needs Linux."""
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    process = subprocess.Popen([sys.executable, "-m", "numformer", *arguments], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments} failed"
    return usage.ru_maxrss * 1024 / 1e6


def run_chosen(cases: dict[str, Callable[[], None]], description: str | None) -> None:
    """Those that the command line names, or else all, in the order of `cases`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    chosen = parser.parse_args().cases or cases
    for name in (name for name in cases if name in chosen):
        cases[name]()


if __name__ == "__main__":
    # Memory comes first, since a child inherits its parent's peak.
    run_chosen({"memory": memory, "match": match, "speed": speed, "t5": t5}, __doc__)
