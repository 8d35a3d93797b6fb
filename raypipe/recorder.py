"""Outcomes to rows, and rows to staged parts. This runs in each shard of the queue."""

import hashlib
import math
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raypipe import storage
from raypipe.errors import RunError
from raypipe.jobs import Item, Job, Outcome
from raypipe.parts import StagedDetails, publish_pictures, stage_details
from raypipe.results_folder import ResultsFolder
from raypipe.schemas.results import IMAGES, PICTURE_FOLDERS
from raypipe.transactions import stage, staging_of

COMMIT_S = 2.0
COMMIT_BYTES_PER_S = 2**24
COMMIT_ROWS = 10_000
MAX_NAME_BYTES = 240  # file systems allow 255, and a suffix is added
MAX_PATH_BYTES = 700  # object storage allows 1024 for the whole key


class Destination(NamedTuple):
    """What a shard must know of the results folder."""

    location: str
    details: Mapping[str, pa.Schema]
    picture_root: str
    token: str
    """A staged file, which tells this folder from another at the same path."""

    @classmethod
    def of(cls, folder: ResultsFolder) -> Destination:
        ((token, _),) = stage(folder.location, {"": lambda file: None})
        return cls(folder.location, folder.details, folder.manifest["picture_root"], token)

    def try_out(self) -> None:
        staging = staging_of(self.location)
        if not storage.exists(f"{staging}/{self.token}"):
            raise RunError(f"it does not see {self.location}")
        storage.write(trial := f"{staging}/{uuid.uuid4().hex}", lambda file: None)
        storage.delete(trial)


class Part(NamedTuple):
    """All that the driver needs to commit some images."""

    images: pa.Table
    """Without the columns from lists."""
    list_rows: pa.Array
    staged: StagedDetails


class _Held(NamedTuple):
    row: dict[str, Any]
    list_row: int | None
    tables: dict[str, pa.Table]


class Recorder:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._held: list[_Held] = []
        self._held_bytes = 0
        self._taken_at = -math.inf

    def add(self, finished: Iterable[tuple[Job, Outcome]]) -> None:
        """Rows are held, but pictures are written now: if an image is done twice, they come out the same."""
        pictures: dict[str, bytes] = {}
        for job, outcome in finished:
            assert job.item
            row = _row(job.item, outcome)
            for kind in PICTURE_FOLDERS if outcome.pictures or job.item.kept_pictures else ():
                path = picture_path(kind, job.item, self._destination.picture_root)
                if kind in outcome.pictures:
                    pictures[path] = outcome.pictures[kind]
                if path in pictures or path in job.item.kept_pictures:
                    row[kind] = path
            self._held.append(_Held(row, job.item.list_row, outcome.tables))
            self._held_bytes += sum(table.get_total_buffer_size() for table in outcome.tables.values())
        publish_pictures(self._destination.location, pictures)

    def is_due(self, commit_s: float) -> bool:
        return bool(self._held) and (
            time.monotonic() >= self._taken_at + commit_s
            or self._held_bytes > commit_s * COMMIT_BYTES_PER_S
            or len(self._held) > COMMIT_ROWS
        )

    def take(self) -> Callable[[], Part]:
        """Hand over the rows, as a function that stages them on any thread."""
        held, self._held, self._held_bytes, self._taken_at = self._held, [], 0, time.monotonic()
        return partial(_stage, self._destination, held)


def _row(item: Item, outcome: Outcome) -> dict[str, Any]:
    row = {
        "image": item.image,
        "frame": item.frame or 0,
        "status": "failed" if outcome.error else "ok",
        "error": outcome.error,
        "frames": item.frames or (None if outcome.error else 1),
        "file_version": item.version,
        "has_measurements": "measurements" in outcome.tables or None,
    }
    if not outcome.error:
        row |= outcome.tables["summary"].to_pylist()[0]
        row["spacing_x_mm"], row["spacing_y_mm"] = outcome.spacing_mm or (None, None)
    return row


def _stage(destination: Destination, held: list[_Held]) -> Part:
    good = [(row, tables) for row, _, tables in held if tables]
    details = {name: _keyed([(row, own[name]) for row, own in good]) for name in destination.details if good}
    return Part(
        pa.Table.from_pylist([row for row, _, _ in held], IMAGES),
        pa.array([list_row for _, list_row, _ in held], pa.int64()),
        stage_details(destination.location, destination.details, details),
    )


def _keyed(tables: list[tuple[dict[str, Any], pa.Table]]) -> pa.Table:
    """Several images' tables as one, with each image's key before its rows."""
    owner = np.repeat(np.arange(len(tables)), [len(table) for _, table in tables])
    image = pa.array([row["image"] for row, _ in tables]).dictionary_encode().take(owner)
    frame = pa.array([row["frame"] for row, _ in tables], pa.int32()).take(owner)
    return (
        pa.concat_tables(table for _, table in tables)
        .add_column(0, "frame", frame)
        .add_column(0, "image", image)
    )


def picture_path(kind: str, item: Item, root: str) -> str:
    """Where an image's picture goes in the results folder. No name can lead out of that, or be too long."""
    below = item.image.startswith(f"{root}/")
    parts = (item.image[len(root) + 1 :] if below else f"_elsewhere/{item.image}").split("/")
    if sum(len(part.encode()) + 1 for part in parts) > MAX_PATH_BYTES:
        parts = [_digest(item.image), parts[-1]]
    names = [_safe(part) for part in parts if part]
    frame = f".{item.frame}" if (item.frames or 1) > 1 else ""
    return f"{PICTURE_FOLDERS[kind]}/{'/'.join(names)}{frame}.png"


def _safe(name: str) -> str:
    name = re.sub(r"^\.\.?$|[\\:\x00]", lambda match: "".join(f"%{ord(c):02X}" for c in match[0]), name)
    return name if len(name.encode()) <= MAX_NAME_BYTES else f"{_digest(name)}-{name[-50:]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
