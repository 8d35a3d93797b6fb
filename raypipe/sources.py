"""Where a worker finds the bytes of one file."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, NamedTuple

from raypipe import storage
from raypipe.decoding import Unpacked
from raypipe.errors import describe


class ZipMember(NamedTuple):
    archive: str
    archive_version: str
    position: int


class TarMember(NamedTuple):
    """Of an uncompressed archive. A compressed one must be read in order, so its members go as bytes."""

    archive: str
    header: tarfile.TarInfo


class Unopened(OSError):
    """The file cannot be opened from here. Nothing is known of its content."""


Source = str | bytes | ZipMember | TarMember

_readers = ThreadPoolExecutor(storage.PARALLEL_REQUESTS)


def location_of(source: object) -> str | None:
    """The file that a worker must open, if any."""
    if isinstance(source, ZipMember | TarMember):
        return source.archive
    return source if isinstance(source, str) else None


def read_ahead(source: Any) -> Any:
    """Start to fetch a file in object storage, where that takes longer than processing it."""
    remote = isinstance(source, str) and storage.is_remote(source)
    return _readers.submit(_open, source) if remote else source


@contextmanager
def open_source(source: Source | Future[IO[bytes]]) -> Iterator[IO[bytes]]:
    if isinstance(source, Future):
        with source.result() as file:
            yield file
    elif isinstance(source, bytes):
        yield io.BytesIO(source)
    elif isinstance(source, ZipMember):
        archive = _open_zip(source.archive, source.archive_version)
        with archive.open(archive.infolist()[source.position]) as file:
            yield file
    elif isinstance(source, TarMember):
        with _open(source.archive) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            yield Unpacked(tar.extractfile(source.header))  # type: ignore[arg-type]
    else:
        with _open(source) as file:
            yield file


def _open(location: str) -> IO[bytes]:
    try:
        return storage.open_file(location)
    except OSError as error:
        raise Unopened(describe(error)) from error


@lru_cache(maxsize=2)
def _open_zip(location: str, version: str) -> zipfile.ZipFile:
    """Kept open, because its directory can be long."""
    return zipfile.ZipFile(_open(location))
