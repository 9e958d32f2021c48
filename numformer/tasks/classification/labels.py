"""From labels as people type them to classes."""

import re
import unicodedata
from collections import Counter

from numformer.support.errors import InputError, listed
from numformer.training.batching import Pairs

_MISSING = re.compile(r"NA|#?N/A|(?i:nan|null)")  # as R, Excel and pandas write an empty cell


def class_of(label: str) -> str | float:
    """What `Pos.` has in common with `pos`, and `1.0` with `1`."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return float(plain) if re.fullmatch(r"-?\d{1,9}(\.0*)?", plain) else plain.rstrip(".") or plain


def respelled(rows: Pairs, labels: list[str]) -> list[tuple[str, str]]:
    """Each label as the first of `labels` that is of its class. Rows with none are left out."""
    usual = {class_of(label): label for label in reversed(labels)}
    exact = {label: label for label in labels}
    rows = [
        (text, label) for text, label in rows if label in exact or not _MISSING.fullmatch(label)
    ]
    return [(text, exact.get(label) or usual.get(class_of(label), label)) for text, label in rows]


def tidied(rows: Pairs) -> tuple[list[tuple[str, str]], list[str]]:
    """The rows that can be learned, with one spelling for each class; and what was changed."""
    spellings = Counter(label for _, label in rows)
    missing = [label for label in spellings if _MISSING.fullmatch(label)]
    if sum(spellings[label] for label in missing) > len(rows) / 5:
        raise InputError(
            f"many rows have the label {listed(missing)}, which means none. If it is a class, "
            "give it another name. If not, empty those cells"
        )
    usual: dict[str | float, str] = {}
    for label, _ in spellings.most_common():
        usual.setdefault(class_of(label), label)
    kept = respelled(rows, [label for label in usual.values() if label not in missing])
    counts = Counter(label for _, label in kept)
    lone = [label for label in counts if counts[label] == 1 and len(counts) <= len(rows) / 2]
    said = [f"{a!r} is read as {b!r}" for a in spellings if a != (b := usual[class_of(a)])][:12]
    said += [f"skipped: {spellings[label]:,} row(s) with the label {label!r}" for label in missing]
    said += (
        [f"skipped: {len(lone):,} row(s) whose label no other has: {listed(lone)}"] if lone else []
    )
    return [row for row in kept if row[1] not in lone], said
