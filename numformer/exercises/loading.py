"""Running a student's file, and describing what went wrong in the terms of that file."""

import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

# Habits from other libraries, for which Python's own message is little help.
_TIPS = {
    r"self\.(weight|bias|gain)\b(?!\.value|\.grad| = )": (
        "A Parameter is not an array. Its numbers are in `.value`, and its gradient in `.grad`."
    ),
    r"self\.(expand|contract|gate|relu|dropout|softmax|norm|sublayer|query|key|value|output|heads"
    r"|\w*attention|feed_forward|embedding|positions|\w+_input|encoder|decoder)\(": (
        "A layer is not called like a function: write `.forward(...)` or `.backward(...)`."
    ),
}


def load(path: Path) -> ModuleType:
    """Run the file as it is now, with no cached bytecode. It may import its neighbours."""
    module = ModuleType(f"student_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a stray random.py hides nothing
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


def describe(error: BaseException, folder: Path) -> str:
    """The exception, and the last line of the student's code that it passed through."""
    if isinstance(error, SyntaxError):
        place = f"{Path(error.filename or '').name}, line {error.lineno}"
        line = (error.text or "").strip()[:200]
        return f"{type(error).__name__}: {error.msg}\n  {place}\n    {line}"
    if isinstance(error, SystemExit):
        text = "Your code called exit(). Only define things, and return your results."
    elif isinstance(error, EOFError):
        text = "Your code called input(), but nobody is there to type."
    elif isinstance(error, MemoryError):
        text = "Your code ran out of memory."
    else:
        text = f"{type(error).__name__}: {str(error).strip()[:500]}"
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if Path(frame.filename).parent == folder:
            place = f"{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}"
            line = (frame.line or "")[:200]
            tips = [tip for sign, tip in _TIPS.items() if re.search(sign, line)]
            return "\n".join([text, f"  {place}", f"    {line}", *tips])
    return text


def unwritten(error: NotImplementedError) -> str:
    """The name of the function that raised this, such as `Linear.backward`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    owner = f"{type(frame.f_locals['self']).__name__}." if "self" in frame.f_locals else ""
    return owner + frame.f_code.co_name
