"""Kill actors and the driver at random moments, and compare the tables with an undisturbed run's.

python benchmarks/faults.py [--images 4000] [--kills 51] [--seed 0] [OPTION of raypipe run ...]
"""

import argparse
import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from cohort import RAYPIPE, cohort, measure, photographs

TABLES = ("images", "points", "segments", "junctions")
VICTIMS = ("StageActor", "QueueActor", "driver")


def actors(driver: psutil.Process, title: str) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [
            p for p in driver.children(recursive=True) if "".join(p.cmdline()[:1]).startswith(f"ray::{title}")
        ]
    return []


def committed(out: Path) -> int:
    with suppress(FileNotFoundError):  # merged meanwhile
        return sum(pq.read_metadata(path).num_rows for path in out.glob("images/*"))
    return 0


def disturb(command: list, out: Path, arguments: argparse.Namespace) -> Counter[str]:
    """Run the command to its end. Each kill comes a random time after a random number of images is stored."""
    chance = random.Random(arguments.seed)
    victims = [VICTIMS[index % len(VICTIMS)] for index in range(arguments.kills)]
    chance.shuffle(victims)
    marks = sorted((chance.uniform(0, arguments.spread * arguments.images) for _ in victims), reverse=True)
    killed: Counter[str] = Counter()
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while victims and driver.poll() is None:
        time.sleep(0.05)
        if not actors(driver, "StageActor.process") or committed(out) < marks[len(victims) - 1]:
            continue
        time.sleep(chance.uniform(0, arguments.longest_wait))
        if driver.poll() is None and (
            targets := [driver] if victims[-1] == "driver" else actors(driver, victims[-1])
        ):
            with suppress(psutil.NoSuchProcess):
                chance.choice(targets).kill()
                killed[victims.pop()] += 1
            if driver in targets:
                driver.wait()
                driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    if driver.wait():
        raise SystemExit(f"the disturbed run ended with status {driver.returncode}")
    return killed


def table(out: Path, name: str) -> pa.Table:
    return pq.read_table(out / name).sort_by("image")  # stable, so the order of an image's rows counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--kills", type=int, default=51)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--longest-wait", type=float, default=0.5, help="before a kill, in seconds")
    parser.add_argument("--spread", type=float, default=0.8, help="the share of the run in which kills come")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cohort(folder / "in", photographs(folder / "originals", 256, 256), arguments.images)
        measure(folder / "in", folder / "calm", *options, memory=False)
        command = [*RAYPIPE, "run", folder / "in", "--out", folder / "disturbed", *options]
        killed = disturb(command, folder / "disturbed", arguments)
        print(f"{killed.total()} kills: {dict(killed)}")
        sound = killed.total() == arguments.kills
        for name in TABLES:
            calm, disturbed = table(folder / "calm", name), table(folder / "disturbed", name)
            print(f"{name}: {len(calm)} rows, {'equal' if calm == disturbed else 'DIFFERENT'}")
            sound &= calm == disturbed and len(calm) > 0
    raise SystemExit(None if sound else "the tables differ, or the run ended before the last kill")


if __name__ == "__main__":
    main()
