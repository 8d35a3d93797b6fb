"""A thread for each source reads, numbers and times its frames, and reconnects it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from raypipe.errors import describe
from raypipe.streaming.cameras import Source, SourceError

FIRST_RETRY_S, LAST_RETRY_S = 0.1, 1.5
BURST_FRAMES, BURST_S = 3, 0.03
JUMP_S = 5.0  # a camera's clock that gains more than this at once has been set

log = logging.getLogger("raypipe")


class Shot(NamedTuple):
    frame: int
    time: float
    utc: datetime | None
    """Set if the source is live."""
    decoded_at: float
    """On this machine's monotonic clock."""
    develop: Callable[[], np.ndarray]


@dataclass
class Past:
    """What a results folder holds of a source."""

    frames: int = 0
    """The number of its next frame."""
    time: float | None = None
    utc: datetime | None = None
    version: str | None = None
    version_start: int = 0
    """The first frame of that version of the file."""


class Clock:
    """A live video's own time, which this machine's carries over gaps and restarts. It never goes back."""

    def __init__(self, past: Past) -> None:
        self._time = past.time or 0.0
        self._stamp: float | None = None
        self._at = time.monotonic() - (datetime.now(UTC) - past.utc).total_seconds() if past.utc else None

    def interrupt(self) -> None:
        self._stamp = None

    def read(self, stamp: float | None, now: float) -> float:
        waited = 0 if self._at is None else max(now - self._at, 1e-6)
        step = 0 if stamp is None or self._stamp is None else stamp - self._stamp
        self._time += step if 0 < step < waited + JUMP_S else waited
        self._stamp, self._at = stamp, now
        return self._time


class Feed(threading.Thread):
    """Holds a frame for `take`. The next waits for that, or if the source is live, takes its place.

    A network often delivers frames in a burst, so the last few are all held if they have only just come."""

    def __init__(self, source: Source, past: Past, wake: Callable[[], None]) -> None:
        super().__init__(name="raypipe feed", daemon=True)
        self.source = source
        self.error: str | None = None
        """Why it ended early."""
        self.ended = False
        self.past, self._wake, self._clock = past, wake, Clock(past)
        self._next_frame, self._read = past.frames, 0
        self._trouble: str | None = None
        self._retry_s = FIRST_RETRY_S
        self._shots: deque[Shot] = deque(maxlen=BURST_FRAMES)
        self._changed = threading.Condition()
        self._stopped = False

    @property
    def waiting(self) -> bool:
        return bool(self._shots)

    def take(self) -> Shot | None:
        with self._changed:
            while len(self._shots) > 1 and self._shots[0].decoded_at < time.monotonic() - BURST_S:
                self._shots.popleft()
            self._changed.notify()
            return self._shots.popleft() if self._shots else None

    def stop(self) -> None:
        with self._changed:
            self._stopped = self.ended = True
            self._changed.notify()

    def run(self) -> None:
        while not self.ended:
            try:
                self._read_connection()
                self.ended = True
            except Exception as error:  # a user's iterable may raise anything
                self._lose(describe(error))
        self._wake()

    def _read_connection(self) -> None:
        source, past = self.source, self.past
        with closing(source.exposures()) as exposures:
            for stamp, develop in exposures:
                now, self._read = time.monotonic(), self._read + 1
                if self._trouble:
                    log.warning("%s: receiving again", source.name)
                    self._trouble, self._retry_s = None, FIRST_RETRY_S
                done = (
                    past.frames - past.version_start if past.version and source.version == past.version else 0
                )
                if self._read == done:
                    log.warning("%s: its first %d frames were done before", source.name, done)
                if self._read <= done:
                    continue
                if source.reconnects or stamp is None:
                    stamp = self._clock.read(stamp, now)
                utc = datetime.now(UTC) if source.live else None
                if not self._offer(Shot(self._next_frame, stamp, utc, now, develop)):
                    return
        if source.reconnects or not self._read:
            raise SourceError("the feed ended" if self._read else "it has no frames")

    def _offer(self, shot: Shot) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self.source.live or not self.waiting or self._stopped)
            if self._stopped:
                return False
            self._shots.append(shot)
            self._next_frame = shot.frame + 1
        self._wake()
        return True

    def _lose(self, cause: str) -> None:
        """A source that has never given a frame has a wrong address or password, and is not tried again."""
        if self._stopped:
            return
        if not (self.source.reconnects and self._read):
            log.error("%s: %s", self.source.name, cause)
            self.error, self.ended = cause, True
            return
        if not self._trouble:
            log.warning("%s: %s; reconnecting", self.source.name, cause)
        self._trouble = cause
        self._clock.interrupt()
        with self._changed:
            self._changed.wait_for(lambda: self._stopped, self._retry_s)
        self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)
