"""What a run shows while it trains. It all goes to standard error."""

import math
import time

from tqdm import tqdm

from numformer.support.files import note


class Progress:
    """A bar with loss, speed and time left. In a log file, the same as a line now and then."""

    def __init__(self, done: float, shows_reward: bool = False) -> None:
        self.name, self.sign = ("reward", -1) if shows_reward else ("loss", 1)
        self.done_before = self.done = done
        self.start = time.monotonic()
        self.last_line = -math.inf
        self.tokens = 0
        self.loss = math.nan
        self.bar = tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}% |{bar}| {desc}",
            disable=None,  # unless standard error is a terminal
            leave=False,
            dynamic_ncols=True,
        )

    def step(self, done: float, loss: float, tokens: int) -> None:
        self.done = min(done, 1.0)
        self.tokens += tokens
        self.loss = loss if math.isnan(self.loss) else 0.9 * self.loss + 0.1 * loss
        self.bar.set_description_str(f"{self._latest()}, {self._pace()}", refresh=False)
        self.bar.update(self.done - self.bar.n)

    def line(self, step: int, epoch: int, valid_loss: float | None, more: str = "") -> None:
        """Print where the run stands, unless that was done only a moment ago."""
        if self.done < 1 and time.monotonic() - self.last_line < 3:
            return
        self.last_line = time.monotonic()
        text = f"epoch {epoch:3}  step {step:6}  {self._latest()}"
        if valid_loss is not None:
            text += f"  validation {self.sign * valid_loss:.3f}"
        if more:
            text += f"  {more}"
        self.bar.clear()  # its next update draws it again
        note(f"{text}  {self._pace()}" if self.bar.disable else text)

    def close(self) -> None:
        self.bar.close()

    def _latest(self) -> str:
        return f"{self.name} {self.sign * self.loss:.3f}"

    def _pace(self) -> str:
        elapsed = max(time.monotonic() - self.start, 1e-9)
        left = elapsed * (1 - self.done) / max(self.done - self.done_before, 1e-9)
        return f"{self.tokens / elapsed:,.0f} tokens/s, {tqdm.format_interval(left)} left"
