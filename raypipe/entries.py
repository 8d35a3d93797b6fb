"""One file that the inputs name, and what a file's name says about it."""

from collections.abc import Callable
from typing import NamedTuple

from raypipe.sources import Source

EXTENSIONS = "jpg jpeg jpe jfif png tif tiff ppm pgm pbm pnm gif bmp webp jp2 j2k j2c jpx dcm dicom"
IMAGE_SUFFIXES = tuple(f".{name}{packing}" for name in EXTENSIONS.split() for packing in ("", ".gz"))
LITTER = frozenset({".ds_store", "thumbs.db", "desktop.ini", "__macosx", ".ipynb_checkpoints"})
NOT_AN_IMAGE = "not named as an image"


class Entry(NamedTuple):
    image: str
    version: str
    source: Source | Callable[[], bytes] | Exception | None
    """A function must be called before the next entry is drawn. An exception says why there are no bytes.

    None marks a folder or an archive that was read to its end, which undoes an earlier failure.
    """
    list_row: int | None = None
    """Its row among those of all the lists."""


def is_litter(name: str) -> bool:
    """What operating systems and editors leave in folders."""
    return name.startswith("._") or name.lower() in LITTER


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def may_be_dicom(name: str) -> bool:
    """DICOM files often have no extension, or are named by an identifier made of numbers and dots."""
    return name != "DICOMDIR" and ("." not in name or name.rpartition(".")[2].isdigit())
