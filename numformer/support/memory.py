"""Refusing a model that would not fit, before the computer grinds to a halt."""

from numformer.support.errors import InputError


def check_memory(needed: int, what: str, cure: str) -> None:
    """`needed` is in bytes. Less than a few hundred MB is taken to be there."""
    if needed < 2**28:
        return
    from psutil import virtual_memory

    if needed > (free := virtual_memory().available):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and only {free / 1e9:,.1f} GB "
            f"are free; {cure}"
        )
