"""The figures of docs/measurements.md and docs/report.md.

python benchmarks/measurements.py [arteries] [unseen] [landmarks] [stability] [labels] [speed] [report]

With `--training` they are of the training splits, on which designs are chosen, and not the test splits.
"""

import io
import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from public_data import FOLDERS, SHARED, print_row, referee
from scipy.spatial import KDTree

import raypipe
from raypipe.actors.anatomy.landmarks import Landmarks
from raypipe.actors.anatomy.thumbnail import make_thumbnail
from raypipe.actors.anatomy.vessels import Circle, Vessels, as_xy, field_of
from raypipe.actors.measurement.eye import study_eye
from raypipe.actors.measurement.row import measurements_table
from raypipe.actors.measurement.units import PixelSize
from raypipe.decoding import read_image
from raypipe.manifest import new_manifest
from raypipe.models import load_model
from raypipe.parts import ROW_GROUP_ROWS
from raypipe.schemas.measurements import MEASUREMENTS
from raypipe.schemas.model import Model
from raypipe.schemas.results import IMAGES, MANIFEST, stored_tables
from raypipe.schemas.settings import Settings
from raypipe.training.anatomy.examples import LANDMARKS, load_examples, read_marks

TRAINING = "--training" in sys.argv
COMPARED = ("crae", "crve", "avr", "field_vessel_arc_chord", "field_vessel_local_arc_chord")


def cases_of(name):
    return referee.DATASETS[name + "-training" * TRAINING]()


def arteries(names=("drive", "hrf"), model=None):
    print_row("Set", "Accuracy", "Coverage")
    for name in names:
        total = Counter()
        for case in cases_of(name):
            points = raypipe.extract(case.image, measure=True, model=model).points
            xy = np.column_stack([points["x"], points["y"]])
            total += referee.count_artery_vein(xy, points["artery"].to_numpy() > 0.5, case)
        print_row(
            FOLDERS[name], total["classed_right"] / total["classed"], total["classed"] / total["judged"]
        )


def trained_without(names):
    from raypipe.training.anatomy.trainer import Plan, train

    cv2.setNumThreads(1)
    left_out = {case.image.stem for name in names for case in referee.DATASETS[f"{name}-training"]()}
    examples = [example for example in load_examples(SHARED / "data") if example.name not in left_out]
    return train(examples, Plan().scaled(0.3), 0).arrays


def unseen():
    """Trains briefly without two of the sets, and scores on those. It needs PyTorch."""
    pairs = ("drive", "chase"), ("hrf", "stare")
    with multiprocessing.get_context("spawn").Pool(len(pairs)) as pool:
        for names, arrays in zip(pairs, pool.map(trained_without, pairs), strict=True):
            model = Model(load_model().arrays | arrays)
            arteries(names[:1], model)
            landmarks([FOLDERS[name] for name in names], model)


def landmarks(chosen=None, model=None):
    """Errors are in radii of the labelled disc."""
    ords = SHARED / "data/ORDS"
    table = LANDMARKS if TRAINING else Path(__file__).with_name("model-labelled-test-landmarks.csv")
    sets = {"ORDS": sorted(ords.glob("originalImages/*"))[np.s_[:15] if TRAINING else np.s_[15:]]}
    sets |= {folder: [case.image for case in cases_of(name)] for name, folder in FOLDERS.items()}
    print_row("Set", "Disc within ½", "Centre error", "Radius error", "Fovea within 1", "Eye", "Misses")
    for name in chosen or sets:
        images = sets[name]
        marks = read_marks(table, ords, [image.stem for image in images])
        centres, radii, foveas, eyes, misses = [], [], [], [], []
        for image in images:
            row, (disc, fovea, temporal) = (
                raypipe.extract(image, measure=True, model=model).measurements,
                marks[image.stem],
            )
            centre, pit = (complex(row[f"{p}_x"] or np.inf, row[f"{p}_y"] or 0) for p in ("disc", "fovea"))
            if disc is None:
                misses += [f"{image.stem}: a disc that is not there"] * (row["disc_x"] is not None)
                continue
            centres.append(abs(centre - disc.centre) / disc.radius)
            radii.append(abs((row["disc_radius"] or np.inf) / disc.radius - 1))
            foveas += [abs(pit - fovea) < disc.radius] if fovea else []
            eyes += [row["eye"] == ("left" if temporal.real > 0 else "right")] if temporal else []
            misses += [f"{image.stem}: {centres[-1]:.2f}"] * (centres[-1] > 0.5)
        found, foveas, eyes = (
            f"{sum(hits)} of {len(hits)}" for hits in (np.less(centres, 0.5), foveas, eyes)
        )
        print_row(name, found, np.median(centres), np.median(radii), foveas, eyes, ", ".join(misses))


def measured(pixels, scale=1.0):
    row = raypipe.extract(pixels, measure=True).measurements
    return np.array([row[name] for name in COMPARED], float) / (scale, scale, 1, 1, 1)


def turned(pixels, degrees):
    rows, columns = pixels.shape[:2]
    affine = cv2.getRotationMatrix2D((columns / 2, rows / 2), degrees, 1)
    affine[1, 2] += (columns - rows) / 2
    return cv2.warpAffine(pixels, affine, (columns, columns), flags=cv2.INTER_CUBIC)


def recompressed(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def intraclass(a, b):
    """Shrout and Fleiss's ICC(2,1): the absolute agreement of single measurements."""
    between, error = np.var(a + b, ddof=1) / 2, np.var(a - b, ddof=1) / 2
    bias = len(a) * np.mean(a - b) ** 2 / 2
    return (between - error) / (between + error + 2 * (bias - error) / len(a))


def stability():
    def shrunk(pixels, scale):
        return measured(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale)

    changes = {
        "Turned 30°": lambda pixels: measured(turned(pixels, 30)),
        "Turned 90°": lambda pixels: measured(np.rot90(pixels)),
        "Mirrored": lambda pixels: measured(pixels[:, ::-1]),
        "Halved": lambda pixels: shrunk(pixels, 0.5),
        "Quartered": lambda pixels: shrunk(pixels, 0.25),
        "JPEG quality 75": lambda pixels: measured(recompressed(pixels)),
    }
    images = (read_image(case.image) for case in cases_of("hrf"))
    rows = [[measured(pixels), *(change(pixels) for change in changes.values())] for pixels in images]
    plain, *others = np.transpose(rows, (1, 2, 0))
    print_row("Median change, and ICC", *COMPARED)
    for name, other in zip(changes, others, strict=True):
        pairs = zip(plain, other, strict=True)
        print_row(name, *(f"{np.median(abs(b / a - 1)):.1%}, {intraclass(a, b):.3f}" for a, b in pairs))


def from_labels(case, row):
    """The same measures of a picture of the observer's mask, with the observer's kinds and the same disc."""
    mask = referee.read_binary(case.labels[0])
    grain = np.random.default_rng(0).integers(0, 12, mask.shape, np.uint8)  # a flat picture is not gradable
    picture = referee.read_binary(case.mask) * (160 + grain - np.uint8(50) * mask)
    picture = cv2.GaussianBlur(picture, (0, 0), 1)
    result = raypipe.extract(picture, method="frangi")  # which shares no errors with the default
    vessels = Vessels.of(result.points, result.segments, result.junctions)
    red, _, blue = np.moveaxis(read_image(case.artery_vein) > 127, 2, 0)
    nearest = KDTree(np.argwhere(red != blue)[::7, ::-1]).query(as_xy(vessels.places))[1]
    artery = red[red != blue][::7][nearest].astype(np.float32)
    disc = Circle(complex(row["disc_x"], row["disc_y"]), row["disc_radius"])
    thumbnail = make_thumbnail(picture, field_of(result.summary), "dark")
    marks = Landmarks(disc, None, None, disc.centre)
    eye = study_eye(result.summary, thumbnail, vessels, marks, artery, PixelSize(1.0))
    return measurements_table(eye).to_pylist()[0]


def labels():
    pairs = []
    for case in cases_of("hrf"):
        row = raypipe.extract(case.image, measure=True).measurements
        pairs.append([[side[name] for name in COMPARED] for side in (row, from_labels(case, row))])
    print_row("Against the labels", "Median difference", "Median absolute", "Pearson", "ICC")
    for name, (ours, theirs) in zip(COMPARED, np.array(pairs, float).T, strict=True):
        change = ours / theirs - 1
        cells = f"{np.median(change):+.1%}", f"{np.median(abs(change)):.1%}"
        print_row(name, *cells, np.corrcoef(ours, theirs)[0, 1], intraclass(ours, theirs))


def speed():
    cv2.setNumThreads(1)
    print_row("ms for each image", "Without", "With `measure`", "Ratio")
    for name, folder in FOLDERS.items():
        images = [case.image for case in cases_of(name)[:10]]
        times = np.empty((3, len(images), 2))
        for run, index, measure in np.ndindex(times.shape):
            start = time.perf_counter()
            raypipe.extract(images[index], measure=bool(measure))
            times[run, index, measure] = time.perf_counter() - start
        without, with_it = 1000 * times.min(axis=0).mean(axis=0)
        print_row(folder, f"{without:.1f}", f"{with_it:.1f}", f"{with_it / without:.2f}")


def report(count=100_000, part=1000):
    """On a folder of DRIVE's results, repeated. To spare the disk, its parts are links to one."""
    images = [case.image for case in cases_of("drive")]
    results = [raypipe.extract(image, measure=True) for image in images]
    schemas = stored_tables(["points", "segments", "measurements"], True)
    owners = np.arange(part) % len(images)
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{folder}/{index}.tif" for index in range(part)]
        for name, owner in zip(names, owners, strict=True):
            Path(name).symlink_to(images[owner])
        tables = {
            "images": [pa.Table.from_pylist([r.summary | {"status": "ok"}], IMAGES) for r in results],
            "measurements": [pa.Table.from_pylist([r.measurements], MEASUREMENTS) for r in results],
            "points": [result.points for result in results],
            "segments": [result.segments for result in results],
        }
        for table, pieces in tables.items():
            Path(folder, table).mkdir()
            rows = pa.concat_tables(pieces[owner] for owner in owners).combine_chunks()
            rows = rows.select([name for name in rows.column_names if name not in ("image", "frame")])
            keys = pa.array(names).take(np.repeat(np.arange(part), [len(pieces[owner]) for owner in owners]))
            rows = pa.table([keys, np.zeros(len(rows), np.int32), *rows.columns], schema=schemas[table])
            pq.write_table(
                rows, f"{folder}/{table}.parquet", row_group_size=ROW_GROUP_ROWS, compression="zstd"
            )
            for number in range(count // part):
                Path(folder, table, f"part-20270101T000000-{number:012}.parquet").symlink_to(
                    f"{folder}/{table}.parquet"
                )
        Path(folder, MANIFEST).write_text(
            json.dumps(new_manifest(load_model(), Settings(measure=True), schemas, ""))
        )
        start = time.perf_counter()
        process, peak = psutil.Popen([sys.executable, "-m", "raypipe", "report", folder]), 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss / 1e6)
            time.sleep(0.02)
        assert process.returncode == 0
        sizes = {path.name: f"{path.stat().st_size / 1e6:.1f} MB" for path in Path(folder).glob("report/*.*")}
        print_row(
            f"{count:,} images", f"{time.perf_counter() - start:.1f} s", f"{peak:.0f} MB of memory", sizes
        )


if __name__ == "__main__":
    every = [arteries, unseen, landmarks, stability, labels, speed, report]
    for figure in [figure for figure in every if figure.__name__ in sys.argv] or every:
        figure()
