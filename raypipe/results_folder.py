"""A results folder, open for writing.

Its rows are in parts. A part is one Parquet file in each table's folder, all under one name. The file in
`images` is published last and withdrawn first, so at every moment an image that has a row there has
each of its other rows exactly once.

Any process may stage the large files, through `parts`. Only the folder's holder publishes them.
"""

import itertools
import json
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypipe import storage
from raypipe.errors import RunError, describe
from raypipe.locking import exclusive
from raypipe.manifest import Manifest, reconcile
from raypipe.parts import (
    PART_NAME,
    Doomed,
    StagedDetails,
    conform,
    copy_details,
    lost_file,
    new_part_name,
    open_part,
    publish_pictures,
    stage_details,
    write_details,
    write_images,
)
from raypipe.schemas.results import MANIFEST, PICTURE_FOLDERS, WORK_FOLDER
from raypipe.transactions import Fill, Moves, Transactions, stage

LARGE_PART_BYTES = 2**27
MAX_SMALL_PARTS = 64

Chore = Callable[[], Moves]


@contextmanager
def open_results(
    location: str, wanted: Manifest, schemas: Mapping[str, pa.Schema], part_bytes: int = LARGE_PART_BYTES
) -> Iterator[ResultsFolder]:
    """Lock the folder, make or check its manifest, and clear up after a run that was killed.

    `schemas` has `images` and the other tables. Stored parts gain the columns that they lack, as nulls.
    Small parts are merged up to `part_bytes`.
    """
    storage.reach(location)
    reconcile(location, wanted)  # before a lock file is put in a folder that may be the user's own
    with exclusive(f"{location}/{WORK_FOLDER}") as confirm_lock:
        manifest = reconcile(location, wanted)
        files = Transactions(location, confirm_lock)
        files.recover()
        files.publish({MANIFEST: lambda file: file.write(json.dumps(manifest, indent=2).encode() + b"\n")})
        yield ResultsFolder(files, manifest, schemas, part_bytes)
        files.recover()  # what lost shards had staged


class ResultsFolder:
    """`accept` and the merges of `next_merge` may run side by side. Every other change must run alone."""

    def __init__(
        self, files: Transactions, manifest: Manifest, schemas: Mapping[str, pa.Schema], part_bytes: int
    ) -> None:
        self.location, self.manifest = files.folder, manifest
        self.details = {name: schema for name, schema in schemas.items() if name != "images"}
        self.elsewhere: Callable[[Chore], Moves | None] | None = None
        """Where the large files are rewritten, if not in this process."""
        self._files, self._part_bytes = files, part_bytes
        self._parts: dict[str, None] = {}
        self._small: dict[str, int] = {}
        """Bytes, over all its tables, of each part that is small and is not being merged."""
        self._counting, self._rewriting = Lock(), Lock()
        self._survey()
        self.schema = pa.unify_schemas([schemas["images"], *map(self._schema_of, self._parts)])
        """Of `images`, with the columns that lists have brought."""
        if "measurements" in self.details:
            self._widen_details()

    def _survey(self) -> None:
        listings = {
            table: {
                name: status.size
                for name, status in storage.list_files(f"{self.location}/{table}").items()
                if PART_NAME.fullmatch(name)
            }
            for table in ["images", *self.details]
        }
        parts = listings["images"].keys()
        for table, listing in listings.items():
            for part in sorted(parts - listing.keys()):
                if table != "measurements" or self._has_measurements(part):
                    raise lost_file(self.location, table, part, "missing")
                self._files.publish({f"{table}/{part}": partial(write_details, self.details[table], [])})
                listing[part] = 0
        for table, listing in listings.items():
            for uncommitted in listing.keys() - parts:
                storage.delete(f"{self.location}/{table}/{uncommitted}")
        for part in sorted(parts):
            self._count(part, sum(listing[part] for listing in listings.values()))

    def _has_measurements(self, part: str) -> bool:
        with self._open("images", part) as file:
            return any(file.read(["has_measurements"]).to_pydict().get("has_measurements", []))

    def _widen_details(self) -> None:
        for part, name in itertools.product(self._parts, self.details):
            with self._open(name, part) as file:
                narrow = file.schema_arrow.names != self.details[name].names
            if narrow:
                self._files.publish({f"{name}/{part}": self._copy(name, [part], None)})

    def read_images(self) -> Iterator[pa.Table]:
        """The `images` table, part by part."""
        return map(self._read_images, list(self._parts))

    def read(self, table: str) -> Iterator[pa.Table]:
        """Any other table, part by part."""
        for part in list(self._parts):
            with self._open(table, part) as file:
                yield file.read(use_threads=False)

    def commit(
        self, images: pa.Table, details: Mapping[str, pa.Table], pictures: Mapping[str, bytes]
    ) -> None:
        """Write a part from this process, and merge if that is due."""
        publish_pictures(self.location, pictures)
        self.accept(images, stage_details(self.location, self.details, details))
        if merge := self.next_merge():
            merge()

    def accept(self, images: pa.Table, staged: StagedDetails) -> None:
        """Commit a part."""
        own = {f"images/{staged.part}": partial(write_images, conform(images, self.schema))}
        self._files.publish_staged(staged.moves + stage(self.location, own))
        self._measure(staged.part)

    def next_merge(self, fewest: int | None = None) -> Callable[[], None] | None:
        """If enough small parts have gathered, set some aside, and return the work of merging them."""
        with self._counting:
            if (
                len(self._small) < (fewest or MAX_SMALL_PARTS)
                and sum(self._small.values()) < self._part_bytes
            ):
                return None
            enough = np.searchsorted(np.cumsum(list(self._small.values())), self._part_bytes) + 1
            parts = list(self._small)[:enough]
            for part in parts:
                del self._small[part]
        return partial(self._merge, parts)

    def compact(self) -> None:
        """Merge all the small parts."""
        while merges := list(iter(partial(self.next_merge, 2), None)):
            storage.side_by_side(operator.call, merges)

    def _merge(self, parts: list[str]) -> None:
        merged = new_part_name()
        moves = self._rewrite({f"{name}/{merged}": self._copy(name, parts, None) for name in self.details})
        images = pa.concat_tables(map(self._read_images, parts))
        moves += stage(self.location, {f"images/{merged}": partial(write_images, images)})
        self._files.change(self._paths(parts), moves)
        for part in parts:
            self._forget(part)
        self._measure(merged)

    def drop(
        self, kept_frames: Mapping[str, Collection[int]], versions: Mapping[str, str]
    ) -> dict[str, list[str]]:
        """Remove the rows of these images, except for the given frames.

        Their pictures go too, unless the file's version is still the same. Return the paths of those.
        """
        spared: dict[str, list[str]] = {}
        kept = [index << 32 | frame for index, frames in enumerate(kept_frames.values()) for frame in frames]
        doomed = partial(_doomed, pa.array(list(kept_frames), pa.string()), pa.array(kept, pa.int64()))

        def drop_from(part: str) -> None:
            images = self._read_images(part)
            if not len(gone := images.filter(mask := doomed(images))):
                return
            pictures: list[str] = []
            for kind in PICTURE_FOLDERS:
                for row in gone.select(["image", "file_version", kind]).drop_null().to_pylist():
                    same = file_version(row["file_version"]) == file_version(versions[row["image"]])
                    (spared.setdefault(row["image"], []) if same else pictures).append(row[kind])
            if len(gone) == len(images):
                self._files.change(self._paths([part]) + pictures, [])
                self._forget(part)
                return
            left = images.filter(pc.invert(mask))
            moves = stage(self.location, {f"images/{part}": partial(write_images, left)})
            if "ok" in gone["status"].to_pylist():
                copies = {f"{name}/{part}": self._copy(name, [part], doomed) for name in self.details}
                moves += self._rewrite(copies)
            self._files.change(pictures, moves)
            self._measure(part)

        storage.side_by_side(drop_from, list(self._parts))
        return spared

    def add_columns(self, schema: pa.Schema) -> None:
        """Give `images` these columns too, in every file, since readers expect one schema."""
        try:
            self.schema = pa.unify_schemas([self.schema, schema])
        except pa.ArrowException as error:
            raise RunError(
                f"the list's columns do not fit those already stored: {describe(error)}"
            ) from error
        for part in self._parts:
            if self._schema_of(part) != self.schema:
                self._files.publish({f"images/{part}": partial(write_images, self._read_images(part))})

    def annotate(self, list_table: pa.Table) -> None:
        """Bring the lists' columns up to date in the rows of their images, without processing them again."""
        if not self._parts:
            return
        columns = list_table.drop_columns("image")
        keys = []
        for part in self._parts:
            with self._open("images", part) as file:
                keys.append(file.read(["image"], use_threads=False)["image"].combine_chunks())
        listed = pc.index_in(pa.concat_arrays(keys), list_table["image"]).fill_null(-1).to_numpy()
        for part, rows in zip(self._parts, np.split(listed, np.cumsum(list(map(len, keys)))), strict=False):
            old = new = self._read_images(part)
            fresh = columns.take(rows[rows >= 0])
            order = np.where(rows >= 0, len(old) + np.cumsum(rows >= 0) - 1, np.arange(len(old)))
            for name in columns.column_names:
                field = self.schema.field(name)
                both = pa.chunked_array(old[name].chunks + fresh[name].cast(field.type).chunks, field.type)
                new = new.set_column(self.schema.get_field_index(name), field, both.take(order))
            if not new.equals(old):
                self._files.publish({f"images/{part}": partial(write_images, new)})

    def _paths(self, parts: Iterable[str]) -> list[str]:
        """Those in `images` come first."""
        return [f"{table}/{part}" for table in ["images", *self.details] for part in parts]

    def _measure(self, part: str) -> None:
        self._count(part, sum(storage.stat(f"{self.location}/{path}").size for path in self._paths([part])))

    def _count(self, part: str, size: int) -> None:
        with self._counting:
            self._parts[part] = None
            if size < self._part_bytes // 2:
                self._small[part] = size

    def _forget(self, part: str) -> None:
        with self._counting:
            del self._parts[part]
            self._small.pop(part, None)

    def _copy(self, name: str, parts: list[str], doomed: Doomed | None) -> Fill:
        return partial(copy_details, self.location, name, self.details[name], parts, doomed)

    def _rewrite(self, files: Mapping[str, Fill]) -> Moves:
        """In this process one at a time, for the sake of memory."""
        chore = partial(stage, self.location, files)
        if self.elsewhere and (moves := self.elsewhere(chore)) is not None:
            return moves
        with self._rewriting:
            return chore()

    def _open(self, table: str, part: str) -> AbstractContextManager[pq.ParquetFile]:
        return open_part(self.location, table, part)

    def _schema_of(self, part: str) -> pa.Schema:
        with self._open("images", part) as file:
            return file.schema_arrow

    def _read_images(self, part: str) -> pa.Table:
        with self._open("images", part) as file:
            return conform(file.read(use_threads=False), self.schema)


def file_version(version: str) -> str:
    """Without the pixel size that a list may have added to it."""
    return version.partition("@")[0]


def _doomed(images: pa.Array, kept: pa.Array, table: pa.Table) -> pa.ChunkedArray:
    """`kept` has an image's index in its upper 32 bits, and a frame in the lower."""
    index = pc.index_in(table["image"], images).cast(pa.int64())
    key = pc.add(pc.shift_left(index, 32), table["frame"])
    return pc.and_(pc.is_valid(index), pc.invert(pc.is_in(key, kept)))
