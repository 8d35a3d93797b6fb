"""What a run tells its user: a progress bar, and a summary at the end."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tqdm import tqdm

from raypipe.errors import RunError

FAILURES_SHOWN = 5
LOG_INTERVAL_S = 30  # between progress lines, when they go to a file


class Progress:
    def __init__(self, bar: bool = True) -> None:
        self.ok = self.failed = self.ungradable = self.already_done = 0
        self.passed_over: Counter[str] = Counter()
        self.failures: list[str] = []
        self._files: int | None = None
        self._further_frames = 0
        self._started = time.monotonic()
        self._shown = bar
        self._bar: tqdm | None = None

    def count_in_background(self, count: Callable[[], int | None]) -> None:
        def counting() -> None:
            with suppress(OSError, RunError):  # the run's own scan reports it
                self._files = count()

        if self._shown:
            threading.Thread(target=counting, daemon=True).start()

    def expect_frames(self, frames: int) -> None:
        self._further_frames += frames - 1

    def note(self, row: Mapping[str, Any]) -> None:
        if row["error"]:
            self.failed += 1
            if len(self.failures) < FAILURES_SHOWN:
                self.failures.append(f"{row['image']}: {row['error']}")
        else:
            self.ok += 1
            self.ungradable += row["gradable"] is False
        if self._bar is None:  # from the first result, so that start-up does not spoil the rate
            interval_s = 0.2 if sys.stderr.isatty() else LOG_INTERVAL_S
            self._bar = tqdm(
                unit=" images",
                disable=not self._shown,
                delay=interval_s,
                mininterval=interval_s,
                maxinterval=2 * LOG_INTERVAL_S,
                smoothing=0.05,
            )
        if self._files is not None:
            self._bar.total = max(
                self._files + self._further_frames - self.already_done, self.ok + self.failed
            )
        self._bar.update()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def summary(self) -> str:
        elapsed_s = time.monotonic() - self._started
        counts = f"{self.ok} ok, {self.failed} failed"
        counts += f", {self.already_done} already done" if self.already_done else ""
        lines = [f"{counts} in {elapsed_s:.1f} s ({(self.ok + self.failed) / elapsed_s:.1f} images/s)"]
        if self.ungradable:
            lines.append(f"{self.ungradable} ok but not gradable: see the `reason` column of `images`")
        lines += [f"{count} passed over: {reason}" for reason, count in self.passed_over.items()]
        lines += [f"failed: {failure}" for failure in self.failures]
        if self.failed > len(self.failures):
            lines.append(f"and {self.failed - len(self.failures)} more: see the `error` column of `images`")
        return "\n".join(lines)
