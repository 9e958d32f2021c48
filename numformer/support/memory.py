"""Refusing a model that would not fit, before the computer grinds to a halt."""

from contextlib import suppress
from pathlib import Path

from numformer.support.errors import InputError


def check_memory(needed: int, what: str, cure: str) -> None:
    """`needed` is in bytes. Less than a few hundred MB is taken to be there."""
    if needed < 2**28:
        return
    from psutil import virtual_memory

    free = virtual_memory().available
    with suppress(OSError, ValueError):  # psutil sees the machine, and not a container's limit
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if needed > free:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and only {free / 1e9:,.1f} GB "
            f"are free; {cure}"
        )
