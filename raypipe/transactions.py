"""Changes to several files that a crash cannot leave half made."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from raypipe import storage
from raypipe.errors import RunError, describe
from raypipe.schemas.results import WORK_FOLDER

Fill = Callable[[IO[bytes]], object]


class Transactions:
    """Files are written out of readers' sight, then moved into place. Paths are relative to `folder`."""

    def __init__(self, folder: str, confirm_lock: Callable[[], None]) -> None:
        self.folder = folder
        self._confirm_lock = confirm_lock
        self._staging = f"{folder}/{WORK_FOLDER}/staging"
        self._journal = f"{folder}/{WORK_FOLDER}/journal.json"

    def publish(self, files: Mapping[str, Fill]) -> None:
        """Add or replace files, in order. A crash may leave only the first ones."""
        self._play([], self._stage(files))

    def change(self, deletions: Sequence[str], files: Mapping[str, Fill]) -> None:
        """Delete some files and then publish others, in order. After a crash, `recover` does the rest."""
        plan = {"deletions": deletions, "moves": self._stage(files)}
        self.publish({f"{WORK_FOLDER}/journal.json": lambda file: file.write(json.dumps(plan).encode())})
        self.recover()

    def recover(self) -> None:
        if storage.exists(self._journal):
            plan = json.loads(storage.read(self._journal))
            if any(".." in path.split("/") for path in [*plan["deletions"], *sum(plan["moves"], [])]):
                raise RunError(f"{self._journal} is damaged")
            self._play(plan["deletions"], plan["moves"])
            storage.delete(self._journal)
        for name in storage.list_files(self._staging):
            storage.delete(f"{self._staging}/{name}")

    def _stage(self, files: Mapping[str, Fill]) -> list[tuple[str, str]]:
        moves = [(uuid.uuid4().hex, path) for path in files]
        try:
            for name, path in moves:
                storage.write(f"{self._staging}/{name}", files[path])
        except OSError as error:  # most likely a full disk, so give the room back
            for name, _ in moves:
                with suppress(OSError):
                    storage.delete(f"{self._staging}/{name}")
            raise RunError(f"cannot write to {self.folder}: {describe(error)}") from error
        self._confirm_lock()
        return moves

    def _play(self, deletions: Sequence[str], moves: Sequence[tuple[str, str]]) -> None:
        for path in deletions:
            storage.delete(f"{self.folder}/{path}")
        for name, path in moves:
            storage.move(f"{self._staging}/{name}", f"{self.folder}/{path}")
