"""Kill actors and the driver at random moments, and compare the tables with an undisturbed run's.

python benchmarks/faults.py [--images 3000] [--kills 51] [--seed 0] [OPTION of raypipe run ...]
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


def disturb(command: list, kills: int, longest_wait_s: float, chance: random.Random) -> Counter[str]:
    """Run the command to its end. Each kill comes at a random moment after an actor is seen at work."""
    victims = [VICTIMS[index % len(VICTIMS)] for index in range(kills)]
    chance.shuffle(victims)
    killed: Counter[str] = Counter()
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while victims and driver.poll() is None:
        time.sleep(0.01)
        if not actors(driver, "StageActor.process"):
            continue
        time.sleep(chance.uniform(0, longest_wait_s))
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
    parser.add_argument("--images", type=int, default=3000)
    parser.add_argument("--kills", type=int, default=51)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--longest-wait", type=float, default=0.5, help="before a kill, in seconds")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cohort(folder / "in", photographs(folder / "originals", 400, 400), arguments.images)
        measure(folder / "in", folder / "calm", *options, memory=False)
        command = [*RAYPIPE, "run", folder / "in", "--out", folder / "disturbed", *options]
        killed = disturb(command, arguments.kills, arguments.longest_wait, random.Random(arguments.seed))
        print(f"{killed.total()} kills: {dict(killed)}")
        sound = killed.total() == arguments.kills
        for name in TABLES:
            calm, disturbed = table(folder / "calm", name), table(folder / "disturbed", name)
            print(f"{name}: {len(calm)} rows, {'equal' if calm == disturbed else 'DIFFERENT'}")
            sound &= calm == disturbed and len(calm) > 0
    raise SystemExit(None if sound else "the tables differ, or the run ended before the last kill")


if __name__ == "__main__":
    main()
