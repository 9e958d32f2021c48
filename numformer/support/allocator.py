"""Keeping freed memory for the next step."""

import ctypes
import sys
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # option numbers from glibc's malloc.h


@cache
def keep_freed_memory() -> None:
    """Ask Linux's allocator not to hand memory back to the system after every step.

    Each step, of training or of a search, frees its activations, and the next needs as much again.
    Fetching those pages anew is slow, above all for a small model. Elsewhere this does nothing.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)  # arrays up to this size come from the heap
        mallopt(_TRIM_THRESHOLD, 512 * 2**20)
        mallopt(_ARENA_MAX, 1)  # one heap for all threads, so each can reuse what another freed
