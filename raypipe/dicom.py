"""Pixels and pixel spacing from DICOM files. No other field leaves this module."""

from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array

from raypipe.pixels import ImageError

# pydicom's own plugins for these syntaxes need further packages, so this module is a plugin too.
CODECS = {
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}


def read_header(file: IO[bytes]) -> pydicom.Dataset:
    header = pydicom.dcmread(file, stop_before_pixels=True)  # type: ignore[arg-type]
    if "Rows" not in header:
        raise ImageError("the DICOM file holds no image, or is truncated")
    return header


def read_frame(file: IO[bytes], header: pydicom.Dataset, frame: int) -> np.ndarray:
    """RGB, or grey with white at the top of its range."""
    file.seek(0)
    deflated = header.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian
    pixels = pixel_array(pydicom.dcmread(file) if deflated else file, index=frame)  # type: ignore[arg-type]
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, header)
    if pixels.dtype.kind == "i":
        pixels = pixels.astype(np.int32) - min(int(pixels.min()), 0)
    if header.PhotometricInterpretation == "MONOCHROME1":
        return (2**header.BitsStored - 1) - pixels
    return pixels


def spacing_mm(header: pydicom.Dataset) -> tuple[float, float] | None:
    """Between columns and between rows. Multi-frame files keep it in a functional group."""
    groups = header.get("SharedFunctionalGroupsSequence", [])
    for holder in [header, *(item for group in groups for item in group.get("PixelMeasuresSequence", []))]:
        if "PixelSpacing" in holder and holder["PixelSpacing"].VM == 2:
            between_rows, between_columns = holder.PixelSpacing
            return float(between_columns), float(between_rows)
    return None


def is_available(syntax: str) -> bool:
    """Asked by pydicom of each plugin."""
    return syntax in CODECS


def decode_frame(data: bytes, runner: Any) -> bytes:
    if not data.rstrip(b"\x00\xff").endswith(b"\xff\xd9"):
        raise ValueError("the frame ends early")
    pixels = CODECS[runner.transfer_syntax](data)
    runner.set_option("planar_configuration", 0)
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin("raypipe", (__name__, "decode_frame"))
