"""Files on local disks and in object storage. A location is an absolute path, or an s3:// or gs:// URL."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import IO, Any, NamedTuple

import tenacity
from pyarrow import fs

from raypipe.errors import RunError, describe

SCHEMES = ("s3://", "gs://")
PATIENCE_S = 90  # less than the time after which a worker counts as hung
READ_BYTES = 2**23
PARALLEL_REQUESTS = 16
# pyarrow reports every answer of a server as a plain OSError. These answers will not change.
REFUSALS = re.compile(
    r"ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH"
    r"|HTTP status (301|40[0-5]|507)|PERMISSION_DENIED|UNAUTHENTICATED|INVALID_ARGUMENT"
)


class Stat(NamedTuple):
    is_folder: bool
    size: int = 0
    modified_ns: int = 0

    @property
    def version(self) -> str:
        return f"{self.size}-{self.modified_ns}"


def is_remote(location: str) -> bool:
    return location.startswith(SCHEMES)


def absolute(path: str, base: str = "") -> str:
    """The location of `path`, which if relative starts from the folder `base`, or else the working folder."""
    if is_remote(path):
        return path.rstrip("/")
    if is_remote(base) and not path.startswith("/"):
        scheme, folder = base.split("://", 1)
        return f"{scheme}://{os.path.normpath(f'{folder}/{path}')}"
    return os.path.abspath(f"{base}/{path}" if base and not os.path.isabs(path) else path)


def reach(location: str) -> None:
    """Contact a bucket once, without patience, so that a wrong name, key or endpoint stops a run at once."""
    if is_remote(location):
        try:
            system, path = _resolve(location)
            system.get_file_info(path)
        except OSError as error:
            raise RunError(f"cannot reach {location}: {describe(error)}") from error


def stat(location: str) -> Stat:
    if is_remote(location):
        info = _patiently(location, lambda system, path: system.get_file_info(path))
        if info.type == fs.FileType.NotFound:
            raise FileNotFoundError(2, "No such object", location)
        return _stat_of(info)
    status = os.stat(location)
    if S_ISREG(status.st_mode):
        return Stat(False, status.st_size, status.st_mtime_ns)
    if S_ISDIR(status.st_mode):
        return Stat(True)
    raise OSError(f"not a regular file: {location}")  # reading a pipe or a device might never end


def exists(location: str) -> bool:
    try:
        stat(location)
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def stat_or_error(location: str) -> Stat | OSError:
    try:
        return stat(location)
    except OSError as error:
        return error
    except ValueError as error:  # a NUL in the name
        return OSError(str(error))


def stat_many(locations: list[str]) -> Iterable[Stat | OSError]:
    return (side_by_side if any(map(is_remote, locations)) else map)(stat_or_error, locations)


def side_by_side[T](request: Callable[[Any], T], pieces: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        return list(threads.map(request, pieces))


def list_files(folder: str, recursive: bool = False) -> dict[str, Stat]:
    """The files in a folder, which need not exist, by their path below it."""

    def listing(system: fs.FileSystem, path: str) -> dict[str, Stat]:
        infos = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return {info.path[len(path) + 1 :]: _stat_of(info) for info in infos if info.is_file}

    return _patiently(folder, listing)


def open_file(location: str) -> IO[bytes]:
    if not is_remote(location):
        return Path(location).open("rb")

    def opened(system: fs.FileSystem, path: str) -> IO[bytes]:
        file = system.open_input_file(path)
        if file.size() <= READ_BYTES:
            return io.BytesIO(file.read())
        return io.BufferedReader(_RemoteFile(location, file), READ_BYTES // 8)

    return _patiently(location, opened)


def probe(location: str) -> None:
    """Raise if a file cannot be read. An archived object opens, and refuses only its bytes."""
    _patiently(location, lambda system, path: system.open_input_file(path).read(1))


def read(location: str) -> bytes:
    with open_file(location) as file:
        return file.read()


def write(location: str, fill: Callable[[IO[bytes]], object]) -> None:
    """Write a file durably. `fill` is called again when an upload has to start over."""

    def upload(system: fs.FileSystem, path: str) -> None:
        with system.open_output_stream(path, compression=None) as file:
            fill(file)

    if is_remote(location):
        return _patiently(location, upload)
    Path(location).parent.mkdir(parents=True, exist_ok=True)
    with Path(location).open("wb") as file:
        fill(file)
        file.flush()
        return os.fsync(file.fileno())


def write_once(location: str, fill: Callable[[IO[bytes]], object]) -> None:
    """For a `fill` that cannot be called again. What is to be uploaded waits in a temporary file."""
    if not is_remote(location):
        return write(location, fill)

    def copy(file: IO[bytes]) -> None:
        filled.seek(0)
        shutil.copyfileobj(filled, file)

    with tempfile.TemporaryFile() as filled:
        fill(filled)
        return write(location, copy)


def move(source: str, target: str) -> None:
    """Replace `target` in one step. Without a source, the move counts as made already."""
    with suppress(FileNotFoundError):
        if is_remote(source):
            if exists(source):
                _patiently(source, lambda system, path: system.copy_file(path, _resolve(target)[1]))
                delete(source)
        else:
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(source).replace(target)


def delete(location: str) -> None:
    with suppress(FileNotFoundError):
        _patiently(location, lambda system, path: system.delete_file(path))


def _stat_of(info: fs.FileInfo) -> Stat:
    return Stat(not info.is_file, info.size or 0, info.mtime_ns or 0)


def _resolve(location: str) -> tuple[fs.FileSystem, str]:
    if not is_remote(location):
        return fs.LocalFileSystem(), location
    scheme, path = location.split("://", 1)
    return _bucket(scheme, path.partition("/")[0]), path


@cache
def _bucket(scheme: str, name: str) -> fs.FileSystem:
    """Credentials, region and endpoint come from the provider's usual variables and files."""
    if scheme == "gs":
        return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=5))
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=None if endpoint else fs.resolve_s3_region(name),
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2),  # patience is `_patiently`'s job
    )


def _may_pass(error: BaseException) -> bool:
    return type(error) is OSError and not REFUSALS.search(str(error))


def _patiently[T](location: str, action: Callable[[fs.FileSystem, str], T]) -> T:
    """Act on a location, and in object storage try again with back-off while the error may pass."""
    if not is_remote(location):
        return action(*_resolve(location))
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=tenacity.wait_random_exponential(0.25, max=8),
        stop=tenacity.stop_after_delay(PATIENCE_S),
    )
    try:
        return retrying(lambda: action(*_resolve(location)))
    except tenacity.RetryError as error:
        cause = error.last_attempt.exception()
        raise RunError(f"{location} was out of reach for {PATIENCE_S} s: {cause}") from cause


class _RemoteFile(io.RawIOBase):
    """A large object, each read of which outlasts an outage."""

    def __init__(self, location: str, file: Any) -> None:
        self._location, self._file, self._position = location, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size())[whence]
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._file.size() - self._position))

    def readinto(self, buffer: Any) -> int:
        start = min(self._position, self._file.size())
        data = _patiently(self._location, lambda *_: self._file.read_at(len(buffer), start))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
