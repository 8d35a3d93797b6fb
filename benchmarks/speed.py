"""Every interface, method and stage, timed in one run beside the peers.

pip install diplib && pip install --no-deps ridge-detector    # which asks for a second OpenCV
python benchmarks/speed.py [peers] [stages] [methods] [growth] [interfaces]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from cohort import RAYPIPE, cohort, measure
from public_data import FOLDERS, SHARED, print_row, referee
from skimage.filters import frangi

import raypipe
from raypipe.actors.pools import stages_for
from raypipe.decoding import read_image
from raypipe.models import load_model
from raypipe.schemas.photograph import first_records
from raypipe.schemas.settings import Method, Settings

SIGMAS = np.arange(0.5, 3.1, 0.5)
COHORTS = {"drive": 300, "chase": 250, "hrf": 100, "40 Mpx": 30}  # images that take about 4 s on two cores


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def milliseconds(function, inputs, passes=3, clock=time.perf_counter):
    """The mean over the inputs, in the median pass."""
    function(inputs[0])
    times = []
    for _ in range(passes):
        start = clock()
        for one in inputs:
            function(one)
        times.append((clock() - start) / len(inputs))
    return 1000 * np.median(times)


def print_times(label, times):
    print_row(label, *(f"{value:.1f}" for value in times))


@one_core()
def peers(sets, _):
    import diplib
    from ridge_detector import RidgeDetector

    diplib.SetNumberOfThreads(1)
    filters = {
        "scikit-image `frangi`": partial(frangi, sigmas=SIGMAS),
        "DIPlib `FrangiVesselness`": lambda green: diplib.Supremum(
            [diplib.FrangiVesselness(green, [sigma], polarity="black") for sigma in SIGMAS]
        ),
        "ridge-detector": lambda green: RidgeDetector(low_contrast=10, high_contrast=30).detect_lines(green),
    }
    ours = [milliseconds(raypipe.extract, paths) for paths in sets.values()]
    floors = [milliseconds(cv2.imread, paths) for paths in sets.values()]
    print_row("ms", *sets)
    print_times("`extract`", ours)
    print_times("`cv2.imread`", floors)
    print_times("`extract` over `cv2.imread`", np.divide(ours, floors))
    greens = [read_image(path)[..., 1].astype(np.float32) for path in sets["drive"]]
    for (name, function), count in zip(filters.items(), (20, 20, 2), strict=True):
        # In turns, as the machine's own speed drifts.
        sides = (function, greens[:count]), (raypipe.extract, sets["drive"])
        theirs, own = np.array([[milliseconds(*side, passes=1) for side in sides] for _ in range(3)]).T
        ratio = np.median(theirs / own)
        print(f"DRIVE: {name} takes {np.median(theirs):.0f} ms, {ratio:.1f} times as long as extract")


def by_stage(paths):
    """Each stage's time and floor in ms. The floor is that of copying the records that it reads and makes."""
    block = np.ones(2**24, np.uint8)
    per_byte = milliseconds(partial(np.copyto, block.copy()), [block] * 10) / 2 / block.size
    stages, rows = stages_for(load_model(), Settings(measure=True)), defaultdict(list)
    for path in paths * (1 + 3 // len(paths)):
        start = time.perf_counter()
        records = first_records(read_image(path))
        rows["Decoding"].append((1000 * (time.perf_counter() - start), milliseconds(cv2.imread, [path], 1)))
        for stage in stages:
            start = time.perf_counter()
            records |= stage(records)
            elapsed = 1000 * (time.perf_counter() - start)
            touched = sum(records[name].nbytes for name in {*stage.needs, *stage.makes})
            rows[type(stage).__name__.removesuffix("Stage")].append((elapsed, touched * per_byte))
    return {name: np.median(pairs, axis=0) for name, pairs in rows.items()}


@one_core()
def stages(sets, _):
    tables = [by_stage(paths[:10]) for paths in sets.values()]
    print_row("ms (floor)", *sets)
    for name in tables[0]:
        print_row(name, *("{:.1f} ({:.1f})".format(*table[name]) for table in tables))


@one_core()
def methods(sets, _):
    print_row("`extract`, ms", *sets)
    choices = {f"`{method}`": {"method": method} for method in get_args(Method)}
    for label, settings in (choices | {"`measure=True`": {"measure": True}}).items():
        times = (milliseconds(partial(raypipe.extract, **settings), paths[:2], 1) for paths in sets.values())
        print_row(label, *map(round, times))


@one_core()
def growth(sets, _):
    """Mosaics of one photograph's middle, so that pixels and points grow together."""
    piece = read_image(sets["drive"][0])[100:484, 90:474]
    clocks = time.perf_counter, lambda: resource.getrusage(resource.RUSAGE_SELF).ru_utime
    print_row("Pixels", "Points", "ms for each Mpx", "Of them outside the operating system")
    for down, across in ((1, 2), (4, 5), (10, 20)):
        image, extract = np.tile(piece, (down, across, 1)), partial(raypipe.extract, scale=1)
        images = [image] * (200 // (down * across))
        times = [milliseconds(extract, images, clock=clock) for clock in clocks]
        per_mpx = (f"{elapsed / (image.size / 3e6):.1f}" for elapsed in times)
        print_row(image.size // 3, len(extract(image).points), *per_mpx)


def seconds_of(*arguments):
    start = time.monotonic()
    subprocess.run([*RAYPIPE, *arguments], check=True, capture_output=True)
    return f"{time.monotonic() - start:.1f}"


def rate_of(results):
    """From the first result on."""
    times = [time.monotonic() for _ in results]
    return f"{(len(times) - 1) / (times[-1] - times[0]):.1f}"


def interfaces(sets, folder):
    rows = defaultdict(list)
    for name, originals in sets.items():
        paths = cohort(folder / name / "in", [Path(path) for path in originals], COHORTS[name])
        with raypipe.Pipeline() as pipeline:
            rows["`Pipeline.map`, images/s"].append(rate_of(pipeline.map(paths)))
        pixels, count = read_image(originals[0]), COHORTS[name] // 3
        frames = raypipe.stream((index / 30, pixels) for index in range(count))
        rows["`stream` of arrays, frames/s"].append(rate_of(frames))
        for options in ((), ("--measure",)):
            out = folder / name / f"out{len(options)}"
            run = measure(folder / name / "in", out, *options, memory=False)
            rows[f"`{' '.join(['run', *options])}`, images/s"].append(f"{run.rate(len(paths)):.1f}")
        rows["`report` of that run, 30 drawn, s"].append(seconds_of("report", out, "--drawn", "30"))
        if name in FOLDERS:
            data = SHARED / "data" / FOLDERS[name]
            rows["`evaluate`, s"].append(seconds_of("evaluate", data, "--out", folder / name / "scores"))
            for options in (("--only", "papers"), ("--fine-tune", "--effort", "0.005")):
                model = folder / name / f"{len(options)}.npz"
                rows[f"`train {' '.join(options)}`, s"].append(
                    seconds_of("train", data, *options, "--out", model)
                )
    print_row("Two cores", *sets)
    for label, cells in rows.items():
        print_row(label, *cells)
    print(f"`raypipe --help`: {milliseconds(seconds_of, ['--help']):.0f} ms")


def main(folder):
    sets = {
        name: [str(case.image) for case in referee.DATASETS[name]()] for name in ("drive", "chase", "hrf")
    }
    sets["40 Mpx"] = [str(folder / "large.jpg")]
    large = cv2.resize(cv2.imread(sets["hrf"][0]), (7750, 5167), interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(sets["40 Mpx"][0], large)
    parts = {part.__name__: part for part in (peers, stages, methods, growth, interfaces)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen](sets, folder)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
