"""Image files to upright pixels. A file's content says what it is, never its name."""

import gzip
import io
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from raypipe.errors import RunError
from raypipe.pixels import TOO_MANY_PIXELS, ImageError, as_pixels, check_size

MAX_FILE_BYTES = 2**30
TOO_MANY_BYTES = f"the file is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GiB"
SIGNATURE_BYTES = 132
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "PPM", "GIF", "BMP", "JPEG2000", "WEBP")
# What libjpeg says when it has to make pixels up. Its other complaints are about harmless quirks.
JPEG_DAMAGE = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")


class Decoded(NamedTuple):
    pixels: np.ndarray
    spacing_mm: tuple[float, float] | None = None
    """Between columns and between rows, where the file is calibrated."""


class SeveralFrames(ImageError):
    """The file holds more than one image, and none was chosen."""

    def __init__(self, frames: int) -> None:
        super().__init__(frames)
        self.frames = frames

    def __str__(self) -> str:
        return f"the file holds {self.frames} frames: choose one, from 0"


class Unpacked(io.BufferedReader):
    """A stream out of a gzip file or a tar. Pillow would read past it, by the packed file's descriptor."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def read_image(path: str | os.PathLike[str], frame: int | None = None) -> np.ndarray:
    """Pixels of a local file: (rows, columns) grey or (rows, columns, 3) RGB, uint8 or uint16."""
    return decode_file(path, frame).pixels


def decode_file(path: str | os.PathLike[str], frame: int | None = None) -> Decoded:
    with Path(path).open("rb") as file:
        return decode(file, frame)


def is_dicom(signature: bytes) -> bool:
    return signature[128:SIGNATURE_BYTES] == b"DICM"


def decode(file: IO[bytes], frame: int | None = None) -> Decoded:
    """Decode one frame of a seekable file, which may be gzipped. Limits are checked on its header first."""
    try:
        if _signature(file).startswith(b"\x1f\x8b"):
            file = Unpacked(gzip.GzipFile(fileobj=file, mode="rb"))
        return _decode_dicom(file, frame) if is_dicom(_signature(file)) else _decode_picture(file, frame)
    except ImageError, RunError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        start = _signature(file)[:8]
        raise ImageError(f"not an image of a known format, or truncated: it starts with {start!r}") from error
    except Exception as error:  # each decoder has exceptions of its own for bad data
        raise ImageError(f"the file is truncated or damaged: {error}") from error


def _signature(file: IO[bytes]) -> bytes:
    file.seek(0)
    signature = file.read(SIGNATURE_BYTES)
    file.seek(0)
    if not signature:
        raise ImageError("the file is empty")
    return signature


def _check_length(file: IO[bytes]) -> None:
    if file.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
        raise ImageError(TOO_MANY_BYTES)


def _whole(file: IO[bytes]) -> bytes:
    _check_length(file)
    file.seek(0)
    return file.read()


def _choose(frame: int | None, frames: int) -> int:
    if frame is None and frames > 1:
        raise SeveralFrames(frames)
    if not 0 <= (frame or 0) < frames:
        raise ImageError(f"there is no frame {frame}: the file holds {frames}")
    return frame or 0


def _decode_dicom(file: IO[bytes], frame: int | None) -> Decoded:
    from raypipe import dicom  # slow to import

    header = dicom.read_header(file)
    check_size(header.Rows, header.Columns)
    pixels = dicom.read_frame(file, header, _choose(frame, int(header.get("NumberOfFrames") or 1)))
    return Decoded(as_pixels(pixels), dicom.spacing_mm(header))


def _decode_picture(file: IO[bytes], frame: int | None) -> Decoded:
    image: Any = Image.open(file, formats=PILLOW_FORMATS)
    pages = _pages(image)
    image.seek(pages[_choose(frame, len(pages))])
    check_size(image.height, image.width)
    if image.format in ("JPEG", "MPO"):
        stored = _decode_jpeg(image, file)
    else:
        stored = _decode_plain_tiff(file) if _is_plain_tiff(image) else _decode_deep(image, file)
    if stored is not None:
        tags = image.tag_v2 if image.format == "TIFF" else image.getexif()  # which would read them again
        return Decoded(as_pixels(_upright(stored, tags.get(ExifTags.Base.Orientation, 1))))
    if isinstance(file, Unpacked):  # which Pillow may read whole
        _check_length(file)
    ImageOps.exif_transpose(image, in_place=True)
    plain = image.mode in ("1", "L", "LA", "RGB", "RGBA", "F") or image.mode.startswith("I")
    return Decoded(as_pixels(np.asarray(image if plain else image.convert("RGB"))))


def _pages(image: Any) -> list[int]:
    """The file's images, less the previews that cameras and scanners add."""
    if image.format == "MPO":
        return [0]
    if image.format == "TIFF" and image.is_animated:
        kinds = [image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) for _ in ImageSequence.Iterator(image)]
        return [page for page, kind in enumerate(kinds) if not kind & 1] or [0]
    return list(range(getattr(image, "n_frames", 1)))


def _decode_jpeg(image: Image.Image, file: IO[bytes]) -> np.ndarray | None:
    """Of the JPEG decoders, only this one reports a scan that stops early. None leaves the file to Pillow."""
    try:
        pixels = simplejpeg.decode_jpeg(_whole(file), {"L": "GRAY", "CMYK": "CMYK"}.get(image.mode, "RGB"))
    except ValueError as error:
        if isinstance(error, ImageError) or any(sign in str(error).lower() for sign in JPEG_DAMAGE):
            raise
        return None
    return None if image.mode == "CMYK" else pixels


def _is_plain_tiff(image: Any) -> bool:
    if image.format != "TIFF" or image.is_animated or image.info["compression"] != "tiff_lzw":
        return False
    layout = (
        ExifTags.Base.BitsPerSample,
        ExifTags.Base.PhotometricInterpretation,
        ExifTags.Base.PlanarConfiguration,
    )
    return [image.tag_v2.get(tag) for tag in layout] == [(8, 8, 8), 2, 1]


def _decode_plain_tiff(file: IO[bytes]) -> np.ndarray:
    """One page of 8-bit RGB, as cameras write it. This takes a quarter less time than Pillow."""
    import imagecodecs

    return imagecodecs.tiff_decode(_whole(file))


def _decode_deep(image: Any, file: IO[bytes]) -> np.ndarray | None:
    """Samples of more than 8 bits, which Pillow would cut to 8. None leaves the file to Pillow."""
    if image.format == "TIFF" and image.mode != "CMYK":
        if max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))) > 8:
            import tifffile

            file.seek(0)
            page: Any = tifffile.TiffFile(file, name="image").pages[image.tell()]
            pixels = page.asarray(maxworkers=1)
            pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels
            return np.invert(pixels) if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE else pixels
    elif image.format == "PNG" and not image.is_animated and ";16" in image.tile[0].args:
        import imagecodecs

        return imagecodecs.png_decode(_whole(file))
    elif image.format == "JPEG2000" and image.mode in ("RGB", "RGBA", "I;16"):
        import imagecodecs

        return imagecodecs.jpeg2k_decode(_whole(file))
    elif image.format == "PPM" and image.mode in ("RGB", "I") and image.tile[0].codec_name != "raw":
        import cv2

        pixels = cv2.imdecode(np.frombuffer(_whole(file), np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("it has fewer pixels than its header says")
        return pixels[..., ::-1] if pixels.ndim == 3 else pixels
    return None


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
