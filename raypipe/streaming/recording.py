"""A stream's frames to the results folder, every second."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from raypipe.parts import stage_details
from raypipe.results_folder import ResultsFolder
from raypipe.streaming.frames import Frame, table_of

COMMIT_S = 1.0
PART_BYTES = 6_000_000  # a second of one busy feed is over half of this, so no merge takes a core from it
MOST_HELD = 500  # frames


class Recording:
    """Commits on a thread of its own, which no stalled feed or slow reader can delay, and merges on
    another. When the disk cannot keep up, `add` waits."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder = folder
        self._held: list[Frame] = []
        self._closed = False
        self._changed = threading.Condition()
        self._threads = ThreadPoolExecutor(2, "raypipe recording")
        self._merging: Future[None] | None = None
        self._committing = self._threads.submit(self._keep_committing)

    def add(self, frame: Frame) -> None:
        with self._changed:
            while len(self._held) >= MOST_HELD and not self._committing.done():
                self._changed.notify_all()
                self._changed.wait(COMMIT_S)
            self._held.append(replace(frame, pixels=None, summary=dict(frame.summary)))
        if self._committing.done():
            self._committing.result()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        with self._threads:
            self._committing.result()

    def _keep_committing(self) -> None:
        closed, due = False, 0.0
        while not closed:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._closed or len(self._held) >= MOST_HELD, due - time.monotonic()
                )
                closed, held, self._held, due = self._closed, self._held, [], time.monotonic() + COMMIT_S
                self._changed.notify_all()
            if held:
                self._commit(held)
            if self._merging and (closed or self._merging.done()):
                self._merging.result()
                self._merging = None
            if not (closed or self._merging) and (merge := self._folder.next_merge()):
                self._merging = self._threads.submit(merge)
        self._folder.compact()

    def _commit(self, frames: list[Frame]) -> None:
        folder = self._folder
        details = {name: table_of(name, frames) for name in folder.details}
        folder.accept(table_of("images", frames), stage_details(folder.location, folder.details, details))
