"""The cost of running the stages: rate, memory and start-up of `raypipe run`.

python benchmarks/running.py overhead FOLDER   beside plain processes, on links to the images in FOLDER
python benchmarks/running.py growth            2,000 and 20,000 small images
python benchmarks/running.py large             40-megapixel images
python benchmarks/running.py million           a list of a million files
"""

import argparse
import itertools
import math
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import pyarrow as pa
import pyarrow.parquet as pq
from cohort import Measured, cohort, measure, photographs

import raypipe
from raypipe.actors.pools import compile_once
from raypipe.manifest import new_manifest
from raypipe.models import load_model
from raypipe.results_folder import open_results
from raypipe.schemas.results import stored_tables
from raypipe.storage import stat

LAYOUTS = ("--fused", "--five-pools")
PLAIN_TURN_S = 1.5


def loop(paths: list[Path]) -> float:
    """Seconds for each image. The first one is not timed, as it meets empty caches."""
    cv2.setNumThreads(1)
    raypipe.extract(paths[0])
    start = time.monotonic()
    for path in paths:
        raypipe.extract(path)
    return (time.monotonic() - start) / len(paths)


def beside_plain(paths: list[Path], source: Path, out: Path, layout: str) -> tuple[Measured, float]:
    """A run, and the rate of one plain process for each core. They take turns, as speeds drift."""
    cores, remaining, times = len(os.sched_getaffinity(0)), itertools.cycle(paths), []
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        count = math.ceil(PLAIN_TURN_S / min(pool.map(loop, [paths[:20]] * cores)))

        def take_turn() -> None:
            times.extend(pool.map(loop, [list(itertools.islice(remaining, count))] * cores))

        run = measure(source, out, layout, memory=False, rival=take_turn)
    return run, cores * statistics.fmean(1 / seconds for seconds in times)


def overhead(folder: Path, arguments: argparse.Namespace) -> None:
    originals = sorted(arguments.photographs.iterdir())
    paths = cohort(folder / "in", originals, arguments.images)
    cohort(folder / "fewer", originals, arguments.images // 4)
    compile_once(load_model(), raypipe.Settings())
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for layout in arguments.layout or LAYOUTS:
        run, plain = beside_plain(paths, folder / "in", folder / layout, layout)
        rate = run.rate(len(paths))
        peak = measure(folder / "fewer", folder / f"fewer{layout}", layout).peak_bytes
        print(
            f"{layout}: {rate:.1f} images/s, {rate / plain:.1%} of plain processes' {plain:.1f};"
            f" first result at {run.first_result_s:.1f} s; peak {peak / 1e9:.2f} GB"
        )
    describe_files(folder / layout, len(paths))


def describe_files(out: Path, images: int) -> None:
    for table in ("images", "points", "segments", "junctions"):
        sizes = [path.stat().st_size for path in (out / table).iterdir()]
        print(f"  {table}: {len(sizes)} files, {sum(sizes) / 1e6:.1f} MB, {sum(sizes) // images} B an image")


def growth(folder: Path, _: argparse.Namespace) -> None:
    originals = photographs(folder / "originals", 256, 256)
    for count in (2_000, 20_000):
        cohort(folder / f"in{count}", originals, count)
        run = measure(folder / f"in{count}", folder / f"out{count}", "--scale", "1")
        print(
            f"{count}: {run.rate(count):.1f} images/s on {run.cores:.2f} cores,"
            f" peak {run.peak_bytes / 1e9:.3f} GB"
        )
        describe_files(folder / f"out{count}", count)


def large(folder: Path, arguments: argparse.Namespace) -> None:
    cohort(folder / "in", photographs(folder / "originals", 7300, 5480, count=2), 40)
    for layout in arguments.layout or LAYOUTS:
        run = measure(folder / "in", folder / layout, layout)
        print(f"{layout}: 40 images in {run.total_s:.1f} s, peak {run.peak_bytes / 1e9:.2f} GB")


def million(folder: Path, _: argparse.Namespace) -> None:
    """The finished folder is not computed: it is given a million `images` rows, in parts of a thousand."""
    paths = list(map(str, cohort(folder / "in", photographs(folder / "originals", 256, 256), 1_000_000)))
    listing = folder / "list.csv"
    listing.write_text("path,id\n" + "".join(f"{path},{index}\n" for index, path in enumerate(paths)))
    for source in (listing, folder / "in"):
        run = measure(source, folder / f"out-{source.name}", memory=False, to_end=False)
        print(f"from {source.name}: first result at {run.first_result_s:.1f} s")

    manifest = new_manifest(load_model(), raypipe.Settings(), ["images"], str(folder))
    with open_results(str(folder / "finished"), manifest, stored_tables([], measure=False)) as results:
        results.add_columns(pa.schema({"id": pa.string()}))
        same = {"frame": 0, "frames": 1, "status": "ok"} | raypipe.extract(paths[0]).summary
        for start in range(0, len(paths), 1000):
            rows = enumerate(paths[start : start + 1000], start)
            part = [
                same | {"image": path, "file_version": stat(path).version, "id": str(n)} for n, path in rows
            ]
            name = f"part-20000101T000000-{start:012}.parquet"
            (folder / "finished/images").mkdir(exist_ok=True)
            pq.write_table(pa.Table.from_pylist(part, results.schema), folder / "finished/images" / name)
    with listing.open("a") as file:
        file.write(f"{folder}/originals/0.jpg,new\n")
    run = measure(listing, folder / "finished", "--tables", "images")
    print(f"one new file last: result at {run.first_result_s:.1f} s, {run.peak_bytes / 1e9:.2f} GB")
    run = measure(listing, folder / "finished", "--tables", "images", memory=False)
    print(f"resumed, with nothing to do: ends at {run.total_s:.1f} s")


def main() -> None:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (overhead, growth, large, million)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("photographs", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=2000)
    for layout in LAYOUTS:
        parser.add_argument(layout, dest="layout", action="append_const", const=layout)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmarks[arguments.benchmark](Path(folder), arguments)


if __name__ == "__main__":
    main()
