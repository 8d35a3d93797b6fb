"""`extract` beside scikit-image's `frangi` and `cv2.imread`, on one core, in one run; and each stage's share.

python benchmarks/speed.py
"""

import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from public_data import print_row, referee
from skimage.filters import frangi

import raypipe
from raypipe.actors.pools import STAGES
from raypipe.decoding import read_image
from raypipe.models import load_model
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.settings import Settings


def milliseconds(function, inputs, passes=3):
    """The mean over the inputs, in the median pass."""
    function(inputs[0])
    times = []
    for _ in range(passes):
        start = time.perf_counter()
        for one in inputs:
            function(one)
        times.append((time.perf_counter() - start) / len(inputs))
    return 1000 * np.median(times)


def by_stage(paths):
    stages, times = [stage(load_model(), Settings()) for stage in STAGES], defaultdict(float)
    for path in paths:
        start = time.perf_counter()
        records = {"photograph": pack_photograph(read_image(path))}
        times["Decoding"] += time.perf_counter() - start
        for stage in stages:
            start = time.perf_counter()
            records |= stage(records)
            times[type(stage).__name__.removesuffix("Stage")] += time.perf_counter() - start
    return {name: 1000 * total / len(paths) for name, total in times.items()}


def main(folder):
    sets = {
        name: [str(case.image) for case in referee.DATASETS[name]()] for name in ("drive", "chase", "hrf")
    }
    sets["40 Mpx"] = [str(folder / "large.jpg")]
    cv2.imwrite(
        sets["40 Mpx"][0], cv2.resize(cv2.imread(sets["hrf"][0]), (7750, 5167), interpolation=cv2.INTER_CUBIC)
    )

    ours = {name: milliseconds(raypipe.extract, paths) for name, paths in sets.items()}
    greens = [read_image(path)[..., 1].astype(np.float32) for path in sets["drive"]]
    peer = milliseconds(lambda green: frangi(green, sigmas=np.arange(0.5, 3.1, 0.5)), greens)
    floors = {name: milliseconds(cv2.imread, paths) for name, paths in sets.items()}
    stages = [by_stage(paths) for paths in sets.values()]

    print_row("ms", *sets)
    for name in stages[0]:
        print_row(name, *(f"{times[name]:.1f}" for times in stages))
    print_row("`extract`", *(f"{value:.1f}" for value in ours.values()))
    print_row("`cv2.imread`", *(f"{value:.1f}" for value in floors.values()))
    print(f"DRIVE: frangi takes {peer:.0f} ms, {peer / ours['drive']:.1f} times as long as extract")
    print(f"HRF: extract takes {ours['hrf'] / floors['hrf']:.1f} times as long as cv2.imread")


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
