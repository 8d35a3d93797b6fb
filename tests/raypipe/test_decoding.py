import gzip
import io
import struct
import tarfile
import tracemalloc
import zipfile

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from skimage.data import retina

from raypipe.decoding import SeveralFrames, decode, read_image
from raypipe.pixels import ImageError
from raypipe.sources import TarMember, ZipMember, open_source

pytestmark = pytest.mark.filterwarnings("ignore:::PIL", "ignore:::pydicom")  # about the files damaged here

RGB = np.ascontiguousarray(retina()[500:700:2, 200:460:2])
GREY = np.ascontiguousarray(RGB[..., 1])
DEEP = RGB.astype(np.uint16) * 16 + 5  # 12 bits in 16
RGBA = np.dstack([RGB, np.full_like(GREY, 200)])


def saved(pixels, kind, mode=None, **options):
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(buffer, kind, **options)
    return buffer.getvalue()


def tiff(*pages, **options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, byteorder=options.pop("byteorder", None)) as writer:
        for page in pages:
            writer.write(page, **options)
    return buffer.getvalue()


def dicom(pixels, photometric, bits=8, syntax=None, frames=None, **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, photometric.removesuffix("_422"), bits)
    dataset.update({"PatientName": "Doe^Jane", **fields})
    if frames:
        dataset.PhotometricInterpretation, dataset.PixelData = photometric, encapsulate(frames)
        dataset["PixelData"].VR = "OB"
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def pixels_of(data, frame=None):
    return decode(io.BytesIO(data), frame).pixels


def compressed_dicom(pixels, photometric, bits, syntax, frame):
    return dicom(pixels, photometric, bits, syntax, [bytes(frame)]), pixels


LOSSLESS = {
    "png": (saved(RGB, "PNG"), RGB),
    "png grey": (saved(GREY, "PNG"), GREY),
    "png alpha": (saved(RGBA, "PNG"), RGB),
    "png grey alpha": (saved(GREY, "PNG", "LA"), GREY),
    "png palette": (saved(GREY, "PNG", "P"), np.dstack([GREY] * 3)),
    "png deep": (imagecodecs.png_encode(DEEP), DEEP),
    "tiff lzw": (saved(RGB, "TIFF", compression="tiff_lzw"), RGB),
    "tiff alpha": (saved(RGBA, "TIFF"), RGB),
    "tiff cmyk": (saved(RGB, "TIFF", "CMYK"), RGB),
    "tiff deep": (tiff(DEEP, compression="zlib", tile=(32, 32)), DEEP),
    "tiff big-endian": (tiff(DEEP[..., 1], byteorder=">"), DEEP[..., 1]),
    "tiff planar": (tiff(np.moveaxis(DEEP, 2, 0), photometric="rgb", planarconfig="separate"), DEEP),
    "tiff white is zero": (tiff(~DEEP[..., 1], photometric="miniswhite"), DEEP[..., 1]),
    "tiff float": (tiff((GREY / 255).astype(np.float32)), GREY),
    "ppm": (saved(RGB, "PPM"), RGB),
    "ppm.gz": (gzip.compress(saved(RGB, "PPM")), RGB),
    "ppm deep": (cv2.imencode(".ppm", DEEP[..., ::-1])[1].tobytes(), DEEP),
    "gif": (saved(GREY, "GIF", optimize=False), GREY),
    "bmp": (saved(RGB, "BMP"), RGB),
    "webp": (saved(RGB, "WEBP", lossless=True), RGB),
    "jpeg 2000": (saved(RGB, "JPEG2000"), RGB),
    "jpeg 2000 deep": (imagecodecs.jpeg2k_encode(DEEP, level=0), DEEP),
    "dicom": (dicom(RGB, "RGB"), RGB),
    "dicom monochrome1": (dicom(4095 - DEEP[..., 1], "MONOCHROME1", 12), DEEP[..., 1]),
    "dicom signed": (dicom(DEEP[..., 1].astype(np.int16), "MONOCHROME2", 16), DEEP[..., 1]),
    "dicom rle": (dicom(RGB, "RGB", syntax=uid.RLELossless), RGB),
    "dicom deflated": (dicom(RGB, "RGB", syntax=uid.DeflatedExplicitVRLittleEndian), RGB),
    "dicom jpeg-ls": compressed_dicom(RGB, "RGB", 8, uid.JPEGLSLossless, imagecodecs.jpegls_encode(RGB)),
    "dicom jpeg 2000": compressed_dicom(
        RGB, "RGB", 8, uid.JPEG2000Lossless, saved(RGB, "JPEG2000", no_jp2=True)
    ),
    "dicom lossless jpeg": compressed_dicom(
        RGB, "RGB", 8, uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(RGB, lossless=True, outcolorspace="RGB")
    ),
}
JPEG = saved(RGB, "JPEG", quality=98)
LOSSY = {
    "jpeg": JPEG,
    "progressive": saved(RGB, "JPEG", quality=98, progressive=True),
    "cmyk": saved(RGB, "JPEG", "CMYK", quality=98),
    "stray bytes": JPEG.replace(b"\xff\xdb", b"\x00\x00\xff\xdb", 1),
    "trailer": JPEG + b"camera's own notes",
    "with preview": saved(RGB, "MPO", quality=98, save_all=True, append_images=[Image.new("RGB", (8, 8))]),
    "jpeg in tiff": tiff(RGB, compression="jpeg", compressionargs={"level": 98}),
    "dicom ybr": dicom(saved_ybr := np.asarray(Image.fromarray(RGB).convert("YCbCr")), "YBR_FULL"),
    "dicom jpeg": dicom(saved_ybr, "YBR_FULL_422", 8, uid.JPEGBaseline8Bit, [JPEG]),
}


@pytest.mark.parametrize("kind", LOSSLESS)
def test_lossless_files_give_the_very_pixels(kind):
    data, expected = LOSSLESS[kind]
    np.testing.assert_array_equal(pixels_of(data), expected, strict=True)


@pytest.mark.parametrize("kind", LOSSLESS)
def test_packed_files_give_the_same_pixels(tmp_path, kind):
    data, expected = LOSSLESS[kind]
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "a.gz").write_bytes(data if kind.endswith(".gz") else gzip.compress(data))
    with tarfile.open(tmp_path / "a.tar", "w") as tar, zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        tar.add(tmp_path / "a")
        zipped.write(tmp_path / "a")
    with tarfile.open(tmp_path / "a.tar") as tar:
        in_tar = TarMember(str(tmp_path / "a.tar"), tar.next())
    for source in (str(tmp_path / "a.gz"), in_tar, ZipMember(str(tmp_path / "a.zip"), "", 0)):
        with open_source(source) as file:
            np.testing.assert_array_equal(decode(file).pixels, expected, strict=True)


def test_a_gzipped_file_is_limited_by_its_unpacked_size(monkeypatch):
    monkeypatch.setattr("raypipe.decoding.MAX_FILE_BYTES", 10**6)
    with pytest.raises(ImageError, match="larger than the limit"):
        pixels_of(gzip.compress(tiff(RGB, compression="zlib") + bytes(10**6)))


@pytest.mark.parametrize("kind", LOSSY)
def test_lossy_files_give_nearly_the_pixels(kind):
    assert np.abs(pixels_of(LOSSY[kind]).astype(int) - RGB).mean() < 2


@pytest.mark.parametrize("kind", [*LOSSLESS, *LOSSY])
def test_half_a_file_is_refused(kind):
    data = LOSSY.get(kind) or LOSSLESS[kind][0]
    with pytest.raises(ImageError, match="truncated"):
        pixels_of(data[: len(data) // 2])


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(len(JPEG) // 2)], ids=["closed", "zero-filled"])
def test_half_a_jpeg_is_refused_however_it_ends(ending):
    with pytest.raises(ImageError, match="truncated"):
        pixels_of(JPEG[: len(JPEG) // 2] + ending)


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"<html>404</html>", "not an image.*<html>")])
def test_other_files_are_refused_with_the_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        pixels_of(data)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "deep TIFF"])
def test_exif_orientation_is_applied_as_opencv_applies_it(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    expected = cv2.imdecode(
        np.frombuffer(saved(RGB, "JPEG", exif=exif, quality=98), np.uint8), cv2.IMREAD_COLOR_RGB
    )
    if kind == "deep TIFF":
        pixels = pixels_of(tiff(DEEP, extratags=[(274, "H", 1, orientation)])) // 16
    else:
        pixels = pixels_of(saved(RGB, kind, exif=exif, **({"quality": 98} if kind == "JPEG" else {})))
    assert np.abs(pixels.astype(int) - expected).mean() < 2


FRAMES = np.stack([GREY, GREY[::-1], GREY[:, ::-1]])


@pytest.mark.parametrize(
    "data",
    [
        tiff(*FRAMES),
        tiff(*FRAMES.astype(np.uint16)),
        dicom(FRAMES, "MONOCHROME2"),
        saved(GREY, "GIF", save_all=True, append_images=[Image.fromarray(frame) for frame in FRAMES[1:]]),
    ],
    ids=["tiff", "deep tiff", "dicom", "gif"],
)
def test_each_frame_is_an_image(data):
    with pytest.raises(SeveralFrames, match="3 frames"):
        pixels_of(data)
    for frame, expected in enumerate(FRAMES):
        np.testing.assert_array_equal(np.atleast_3d(pixels_of(data, frame))[..., 0], expected)
    with pytest.raises(ImageError, match="no frame 3"):
        pixels_of(data, 3)


def test_a_thumbnail_page_is_not_a_frame():
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(RGB[::8, ::8], subfiletype=1)
        writer.write(RGB)
    np.testing.assert_array_equal(pixels_of(buffer.getvalue()), RGB)


def test_dicom_spacing_is_x_then_y():
    assert decode(io.BytesIO(dicom(RGB, "RGB", PixelSpacing=[0.02, 0.01]))).spacing_mm == (0.01, 0.02)
    assert decode(io.BytesIO(dicom(RGB, "RGB"))).spacing_mm is None


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    frame_header = JPEG.index(b"\xff\xc0") + 5
    files = [
        JPEG[:frame_header] + struct.pack(">HH", side, side) + JPEG[frame_header + 4 :],
        gzip.compress(b"P6 %d %d 255 " % (side, side) + bytes(20_000_000), 1),
        dicom(RGB, "RGB", Rows=side, Columns=side),
    ]
    tracemalloc.start()
    for data in files:
        with pytest.raises(ImageError, match="limit of 150 megapixels"):
            pixels_of(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    "pattern",
    ["DRIVE/training/images/21*", "STARE/images/im0001*", "CHASE_DB1/images/*01L*", "HRF/images/01_h*"],
)
def test_public_photographs_read_as_opencv_reads_them(shared, pattern):
    (path,) = (shared / "data").glob(pattern)
    np.testing.assert_array_equal(read_image(path), cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
