"""The folder that a run writes."""

import tempfile
from pathlib import Path

from numformer import plots
from numformer.support.errors import InputError
from numformer.support.files import atomic_write
from numformer.training.history import History
from numformer.weights import model_file


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / model_file.FILE_NAME  # the latest weights, and all that resuming needs
        self.best = path / "best.npz"  # the weights with the lowest validation loss
        self.metrics = path / "metrics.csv"
        self.picture = path / "loss.png"
        self.files = [self.model, self.best, self.metrics, self.picture]

    def check_writable(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            cause = "it is a file" if self.path.is_file() else error.strerror
            raise InputError(
                f"cannot write to {self.path} ({cause}); choose another --out"
            ) from None

    def check_unused(self) -> None:
        for file in self.files:
            if file.exists():
                raise InputError(
                    f"{self.path} already holds a run ({file.name}). Add --resume to continue it "
                    "or --overwrite to replace it, or choose another --out."
                )

    def clear(self) -> None:
        for file in reversed(self.files):
            file.unlink(missing_ok=True)

    def write_history(self, history: History) -> None:
        with atomic_write(self.metrics) as file:
            file.write(history.csv().encode())
        if len(history):
            curve = plots.loss_curve(history.column("train_loss"), history.validations())
            with atomic_write(self.picture) as file:
                plots.save(curve, file)
