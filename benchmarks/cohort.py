"""Folders of photographs for the benchmarks of `raypipe run`, and a measured run over them."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import psutil
from skimage.data import retina

RAYPIPE = [sys.executable, "-P", "-m", "raypipe"]
TURN_S = 6.0


def photographs(folder: Path, columns: int, rows: int, count: int = 8) -> list[Path]:
    """scikit-image's retina at the given size, turned by several angles."""
    folder.mkdir(parents=True)
    source = cv2.resize(retina()[..., ::-1], (columns, rows), interpolation=cv2.INTER_AREA)
    paths = [folder / f"{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), index * 360 / count, 1)
        cv2.imwrite(str(path), cv2.warpAffine(source, turn, (columns, rows)))
    return paths


def cohort(folder: Path, originals: list[Path], count: int) -> list[Path]:
    """`count` links to the originals, a thousand to a folder."""
    paths = []
    for index in range(count):
        original = originals[index % len(originals)]
        paths.append(folder / f"{index // 1000:04}" / f"{index:07}{original.suffix}")
        if index % 1000 == 0:
            paths[-1].parent.mkdir(parents=True)
        paths[-1].symlink_to(original.absolute())
    return paths


class Measured(NamedTuple):
    first_result_s: float
    total_s: float
    peak_bytes: int
    """PSS, summed over all the run's processes."""
    cores: float
    """That its processes kept busy after the first result. Other work on the machine shows here."""

    def rate(self, images: int) -> float:
        """From the first result to the end of the command."""
        return images / (self.total_s - self.first_result_s)


def paused_for(rival: Callable[[], None], process: psutil.Process) -> float:
    """Stop the process and its children while the rival runs, and return for how long."""
    family = [process, *process.children(recursive=True)]

    def tell(order: Callable[[psutil.Process], None]) -> None:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                order(member)

    tell(psutil.Process.suspend)
    began = time.monotonic()
    try:
        rival()
        return time.monotonic() - began
    finally:
        tell(psutil.Process.resume)


def measure(
    source: Path,
    out: Path,
    *options: str,
    memory: bool = True,
    to_end: bool = True,
    rival: Callable[[], None] | None = None,
) -> Measured:
    """Run the command. Reading PSS takes time itself, so it is done once a second, or not at all.

    After the first result the run takes turns with `rival`, whose time does not count."""
    start, first_s, peak, sampled = time.monotonic(), 0.0, 0, 0.0
    used: list[tuple[float, float]] = []
    turns = 0
    before = set(out.glob("images/*"))
    process = psutil.Popen([*RAYPIPE, "run", source, "--out", out, *options], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        if not first_s and set(out.glob("images/*")) - before:
            first_s = time.monotonic() - start
            if not to_end:
                process.terminate()
        if rival and first_s and time.monotonic() - start > first_s + turns * TURN_S:
            start, turns = start + paused_for(rival, process), turns + 1
        if memory and time.monotonic() > sampled + 1:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
                if first_s and len(family) > 1:
                    used.append((time.monotonic(), sum(sum(member.cpu_times()[:2]) for member in family)))
            sampled = time.monotonic()
        time.sleep(0.02)
    if to_end and process.returncode != os.EX_OK:
        raise SystemExit(f"raypipe run ended with status {process.returncode}")
    (began, least), (ended, most) = (
        (used[0], max(used, key=lambda sample: sample[1])) if used else [(0, 0)] * 2
    )
    return Measured(first_s, time.monotonic() - start, peak, (most - least) / (ended - began or 1))
