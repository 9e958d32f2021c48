"""What the website's pages ask of Python, which runs in the reader's browser under Pyodide.

There, a worker calls `answer`. It has no threads, no other processes, and of our dependencies only
NumPy and chardet. None of this is public.
"""

import json
from collections.abc import Callable
from importlib import import_module

from numformer.support.errors import InputError


def answer(request: str, tell: Callable[..., object]) -> tuple[str, bytes]:
    """From {"call": "module.function", "with": {...}} to JSON, and any numbers beside it.

    A call that runs the reader's code is "watched", and can `tell` the page how it is going.
    """
    asked = json.loads(request)
    module, function = asked["call"].split(".")
    arguments = asked["with"]
    if asked.get("watched"):
        arguments["tell"] = lambda *event: tell(json.dumps(event))
    try:
        result = getattr(import_module(f"{__name__}.{module}"), function)(**arguments)
    except InputError as error:
        return json.dumps({"refused": str(error)}), b""
    told, numbers = getattr(result, "told", result), getattr(result, "numbers", b"")
    return json.dumps({"told": told}, allow_nan=False), numbers
