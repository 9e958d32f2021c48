"""The folder that a run writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from warnings import warn

from numformer import plots
from numformer.support.errors import InputError
from numformer.support.files import atomic_write
from numformer.training.history import History
from numformer.weights import model_file
from numformer.weights.model_file import read_history
from numformer.weights.opening import newest


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / model_file.FILE_NAME  # the latest weights, and all that resuming needs
        self.best = path / "best.npz"  # the weights with the lowest validation loss
        self.metrics = path / "metrics.csv"
        self.picture = path / "loss.png"
        self.files = [self.model, self.best, self.metrics, self.picture]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and be its one writer. The system lifts the lock if the process dies."""
        from filelock import FileLock, Timeout

        lock, is_new = FileLock(self.path / ".lock", timeout=0), not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
            lock.acquire()
        except Timeout:
            raise InputError(
                f"another command is training in {self.path}; wait for it, or choose another --out"
            ) from None
        except OSError as error:
            cause = "it is a file" if self.path.is_file() else error.strerror
            raise InputError(
                f"cannot write to {self.path} ({cause}); choose another --out"
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, releasing removes it
                os.unlink(lock.lock_file)
            lock.release()
            if is_new:
                with suppress(OSError):  # unless the run was refused, it is not empty
                    self.path.rmdir()

    def check_unused(self) -> None:
        for file in self.files:
            if file.exists():
                raise InputError(
                    f"{self.path} already holds a run ({file.name}). Add --resume to continue it "
                    "or --overwrite to replace it, or choose another --out."
                )

    @property
    def latest(self) -> Path:
        return newest(self.model)

    def successor(self) -> "RunFolder":
        """Where a run that is to replace this one is trained."""
        return RunFolder(self.path / "next")

    def replace_with(self, finished: "RunFolder") -> None:
        """The model goes last: until then, `--resume` finds it there and does the rest."""
        for old, new in list(zip(self.files, finished.files, strict=True))[::-1]:
            with _unless_in_use(old) if old.suffix != ".npz" else nullcontext():
                old.with_suffix(".new.npz").unlink(missing_ok=True)
                if newest(new).exists():
                    os.replace(newest(new), old)
                elif old != self.best or not any(
                    History(read_history(finished.latest)).validations()
                ):
                    old.unlink(missing_ok=True)
        finished.remove()

    def remove(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def write_model(self, file: Path, saved: model_file.Saved) -> None:
        """If another program has it open, the weights go beside it, so that none are lost."""
        spare = file.with_suffix(".new.npz")
        try:
            model_file.write(file, saved)
            spare.unlink(missing_ok=True)
        except PermissionError:
            model_file.write(spare, saved)
            warn(f"{file} is in use, so the newest weights are in {spare.name}", stacklevel=2)

    def write_history(self, history: History) -> None:
        with _unless_in_use(self.metrics), atomic_write(self.metrics) as file:
            file.write(history.csv().encode())
        if len(history):
            curve = plots.loss_curve(history.column("train_loss"), history.validations())
            with _unless_in_use(self.picture), atomic_write(self.picture) as file:
                plots.save(curve, file)


@contextmanager
def _unless_in_use(file: Path) -> Iterator[None]:
    """Windows will not replace a file that is open in Excel. The model holds its numbers too."""
    try:
        yield
    except PermissionError:
        warn(
            f"{file} is not updated, as another program seems to have it open. Training goes on; "
            "once it is closed, the next save or a --resume writes it",
            stacklevel=2,
        )
