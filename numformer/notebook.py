"""What the course's notebooks add to IPython, after `%load_ext numformer.notebook`.

%%exercise NAME   checks the cell as that exercise, and keeps it in the folder notebook-work
%numformer ...    runs any command, such as `%numformer exercises hint linear`
%%needs WHAT      runs the cell only if that module, file or published model is here
"""

import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numformer.cli import main
from numformer.exercises.folder import Folder
from numformer.exercises.marking import feedback
from numformer.exercises.running.runner import Runner
from numformer.exercises.starters import is_untouched
from numformer.support.errors import InputError
from numformer.support.files import atomic_write

WORK = Path("notebook-work")


def load_ipython_extension(shell: Any) -> None:
    def needs(line: str, cell: str) -> None:
        needed = line.strip()
        if is_here(needed) or (is_model(needed) and shell.user_ns.get("DOWNLOAD")):
            exec(compile(cell, shell.compile.cache(cell), "exec"), shell.user_ns)
        else:
            print(f"Skipped: this cell needs {needed}. To run it, {_cure(needed)}.")

    shell.register_magic_function(needs, "cell")
    shell.register_magic_function(exercise, "cell")
    shell.register_magic_function(numformer, "line")


def exercise(line: str, cell: str) -> None:
    """Check this cell as the exercise that is named after %%exercise."""
    try:
        folder = Folder.open_or_new(WORK)
        name = folder.resolve(line.strip())
    except InputError as error:
        return print(f"numformer: {error}", file=sys.stderr)
    folder.write()
    # The comment stands where the cell has %%exercise, so that line numbers agree.
    source = f"# Written by a notebook's cell, each time that it is run.\n{cell}".encode()
    if not is_untouched(folder.exercise(name), source):
        with atomic_write(folder.file(name)) as file:
            file.write(source)
    elif not is_untouched(folder.exercise(name), folder.file(name).read_bytes()):
        return print(
            f"This cell is the starter. Your earlier work is kept, in {folder.file(name)}."
        )
    with Runner(folder.limits) as runner:
        _, result = folder.check([name], runner)
    assert result
    print(feedback.outcome(result))
    if not result.passed:
        print(f"\nEdit this cell, and run it again. Stuck?  %numformer exercises hint {name}")


def numformer(line: str) -> None:
    """The command line, without a shell."""
    with suppress(SystemExit):  # which is how --help and a wrong argument end
        main(shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line))


def is_file(needed: str) -> bool:
    return needed.startswith("./")


def is_model(needed: str) -> bool:
    return "/" in needed and not is_file(needed)


def _cure(needed: str) -> str:
    if is_file(needed):
        return f"follow the steps above, in {Path.cwd()}"
    return "set DOWNLOAD = True in the first cell" if is_model(needed) else "install it"


def is_here(needed: str) -> bool:
    """A module; a ./file; or a published owner/name, downloaded or in a folder of that name."""
    if not is_model(needed):
        return Path(needed).exists() if is_file(needed) else bool(find_spec(needed))
    if not all(map(find_spec, ["huggingface_hub", "ml_dtypes", "safetensors", "tokenizers"])):
        return False
    from huggingface_hub import try_to_load_from_cache

    is_cached = isinstance(try_to_load_from_cache(needed, "model.safetensors"), str)
    return is_cached or Path(needed).is_dir()
