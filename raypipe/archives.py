"""The images inside zip and tar archives. Nothing is unpacked to disk."""

import os
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

from raypipe import storage
from raypipe.decoding import MAX_FILE_BYTES, SIGNATURE_BYTES, TOO_MANY_BYTES, is_dicom
from raypipe.entries import NOT_AN_IMAGE, Entry, is_image_name, is_litter, may_be_dicom
from raypipe.errors import describe, printable
from raypipe.pixels import ImageError
from raypipe.sources import Source, TarMember, ZipMember

COMPRESSED_TAR_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
ARCHIVE_SUFFIXES = (".zip", ".tar", *COMPRESSED_TAR_SUFFIXES)


class _Member(NamedTuple):
    name: str
    size: int
    version: str
    source: Source | Callable[[], bytes]
    open: Callable[[], IO[bytes]]


def scan_archive(location: str, version: str, passed_over: Counter[str]) -> Iterator[Entry]:
    """Its images, then an entry for the archive itself, which holds the error if it could not all be read."""
    archive = printable(location)
    copies: Counter[str] = Counter()
    try:
        with storage.open_file(location) as file:
            zipped = location.lower().endswith(".zip")
            for member in (
                _zip_members(file, location, version)
                if zipped
                else _tar_members(file, location, version, passed_over)
            ):
                parts = [part for part in printable(member.name).split("/") if part not in ("", ".")]
                if not parts or any(map(is_litter, parts)):
                    continue
                if not (is_image_name(parts[-1]) or may_be_dicom(parts[-1]) and _is_dicom(member)):
                    passed_over[NOT_AN_IMAGE] += 1
                    continue
                name = "/".join(parts)
                copies[name] += 1
                image = f"{archive}/{name}" if copies[name] == 1 else f"{archive}~{copies[name]}/{name}"
                too_large = member.size > MAX_FILE_BYTES
                yield Entry(image, member.version, ImageError(TOO_MANY_BYTES) if too_large else member.source)
    except Exception as error:  # each decompressor has exceptions of its own
        yield Entry(archive, version, ImageError(f"the archive cannot be read to its end: {describe(error)}"))
    else:
        yield Entry(archive, version, None)


def _is_dicom(member: _Member) -> bool:
    with member.open() as file:
        return is_dicom(file.read(SIGNATURE_BYTES))


def _zip_members(file: IO[bytes], location: str, version: str) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as archive:
        for position, info in enumerate(archive.infolist()):
            if not info.is_dir():
                source = ZipMember(location, version, position)
                checksum = f"{info.file_size}-{info.CRC:08x}"
                yield _Member(info.filename, info.file_size, checksum, source, partial(archive.open, info))


def _tar_members(
    file: IO[bytes], location: str, version: str, passed_over: Counter[str]
) -> Iterator[_Member]:
    """Tar has no checksums of content, so its members count as changed whenever the archive has."""
    with tarfile.open(fileobj=file) as archive:
        while header := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
            if header.isfile():
                opener: Callable = partial(archive.extractfile, header)
                source = TarMember(location, header) if archive.fileobj is file else partial(_read, opener)
                yield _Member(header.name, header.size, version, source, opener)
            elif not header.isdir():
                passed_over["links or devices in an archive"] += 1
        # tarfile takes a missing or damaged header for the end of the archive, which is a block of zeros.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it is truncated or damaged")
        archive.fileobj.seek(0, os.SEEK_END)  # type: ignore[call-arg]  # checks the checksum


def _read(opener: Callable[[], IO[bytes]]) -> bytes:
    with opener() as file:
        return file.read()
