"""`raypipe stream` and `raypipe compare` against known truth. The live ones need mediamtx and ffmpeg on PATH.

python benchmarks/streams.py live --feeds 1 --seconds 30   rate, drops and latency of RTSP feeds
python benchmarks/streams.py soak --seconds 600            memory, and recovery from kills
python benchmarks/streams.py file                          rate on a video file
python benchmarks/streams.py tracking                      registration and pulse
python benchmarks/streams.py compare                       on the public test photographs

Arguments that are not known here go to `raypipe stream`.
"""

import argparse
import itertools
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import raypipe
from raypipe.actors.tracking.warps import Motion
from raypipe.decoding import read_image

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests import eyes  # noqa: E402
from tests.feeds import RtspServer  # noqa: E402

SHAPE, RATE, WARM_UP_S = (480, 640), 30, 2
BLINK = {0: 0.7, 1: 1, 2: 1, 3: 0.7}  # frames since it began: share of the frame that the lid covers


def save_h264(path, frames):
    return eyes.save_video(
        path, frames, "libx264", "yuv420p", RATE, crf="18", preset="veryfast", g="30", bf="0"
    )


def moving_eye(folder, count, blinks=False):
    """A video in which the retina fills the frame, and its true motions."""
    photograph, motions = eyes.retina(800), eyes.wandering(count)
    frames = (eyes.moved(photograph, motion, SHAPE, 3, seed) for seed, motion in enumerate(motions))
    frames = (eyes.lidded(frame, blinks * BLINK.get(n % 50 - 29, 0)) for n, frame in enumerate(frames))
    return save_h264(folder / "eye.mp4", frames), motions


@contextmanager
def streaming(*arguments):
    """The command's process, and a list that grows by its `images` rows, each with the time it `came`."""
    command = [sys.executable, "-P", "-m", "raypipe", "stream", *map(str, arguments), "--arrow", "images"]
    rows = []

    def read():
        with suppress(pa.ArrowInvalid):
            for batch in pa.ipc.open_stream(process.stdout):
                (row,) = batch.select(["image", "utc", "dropped", "latency"]).to_pylist()
                rows.append(row | {"came": time.monotonic()})

    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        reader = threading.Thread(target=read)
        reader.start()
        try:
            while not rows and reader.is_alive():
                time.sleep(0.02)
            yield psutil.Process(process.pid), rows
        finally:
            process.send_signal(signal.SIGTERM)
            reader.join()


def family(process):
    return [member for member in (process, *process.children(recursive=True)) if member.status() != "zombie"]


def cpu_seconds(process):
    return np.array(
        [sum(sum(member.cpu_times()[:2]) for member in group) for group in (family(process), [process])]
    )


def describe(rows):
    for name in sorted({row["image"] for row in rows}):
        own = [row for row in rows if row["image"] == name and row["came"] > rows[0]["came"] + WARM_UP_S]
        dropped = sum(row["dropped"] for row in own)
        latencies = 1000 * np.quantile([row["latency"] for row in own], (0.5, 0.95, 1))
        print(
            f"{name}: {len(own) / (own[-1]['came'] - own[0]['came']):.1f} frames/s,",
            f"{dropped / (dropped + len(own)):.2%} dropped;",
            "latency {:.0f} ms, 95% {:.0f} ms, most {:.0f} ms".format(*latencies),
        )


def live(folder, arguments, extra):
    paths = [f"eye{number}" for number in range(arguments.feeds)]
    with (
        RtspServer(folder, moving_eye(folder, 2 * RATE)[0], paths) as server,
        streaming(*map(server.url, paths), "--out", folder / "out", *extra) as (process, rows),
    ):
        time.sleep(WARM_UP_S)
        before = cpu_seconds(process)
        time.sleep(arguments.seconds)
        print(
            "{:.2f} cores, of which the driver {:.2f}".format(
                *(cpu_seconds(process) - before) / arguments.seconds
            )
        )
        describe(list(rows))
        process.kill()
    stored = pc.max(pq.read_table(folder / "out/images")["utc"]).as_py()
    print(f"kill -9 lost {(rows[-1]['utc'] - stored).total_seconds():.2f} s of results")
    for table in ("points", "segments", "junctions", "tracks", "images"):
        size = sum(path.stat().st_size for path in (folder / "out" / table).glob("*"))
        print(f"{table}: {size // len(rows):,} B a frame")


def soak(folder, arguments, extra):
    def longest_silence(what, since):
        time.sleep(8)
        while rows[-1]["came"] < time.monotonic() - 1 < since + 60:  # the pause is not over
            time.sleep(0.1)
        came = [since, *(row["came"] for row in rows if row["came"] > since), time.monotonic()]
        print(f"{what}: results paused for at most {np.diff(came).max():.2f} s")

    def kill(name, most):
        for victim in [member for member in family(process) if name in " ".join(member.cmdline())][:most]:
            victim.kill()
        longest_silence(f"{most or 'every'} {name} killed", time.monotonic())

    def restart_server():
        server.kill()
        time.sleep(5)
        server.start()
        longest_silence("The server is back", time.monotonic())

    faults = {2: restart_server, 4: lambda: kill("StageActor", 1), 6: lambda: kill("StageActor", None)}
    with (
        RtspServer(folder, moving_eye(folder, 2 * RATE, blinks=True)[0]) as server,
        streaming(server.url(), "--out", folder / "out", *extra) as (process, rows),
    ):
        for tenth in range(1, 11):
            time.sleep(max(rows[0]["came"] + tenth * arguments.seconds / 10 - time.monotonic(), 0))
            driver, *others = (member.memory_full_info().pss / 1e6 for member in family(process))
            print(f"{10 * tenth}% of the time: {driver + sum(others):.0f} MB, the driver {driver:.0f}")
            faults.get(tenth, lambda: None)()
        describe(list(rows))
    stored = pq.read_table(folder / "out/images")
    print(
        f"{len(stored)} of {len(rows)} rows stored; references {pc.unique(stored['reference']).drop_null()}"
    )


def file(folder, arguments, extra):
    video, start = moving_eye(folder, 20 * RATE)[0], time.monotonic()
    with streaming(video, "--out", folder / "out", *extra) as (process, rows):
        while process.status() != "zombie":
            time.sleep(0.1)
    rate = (len(rows) - 1) / (rows[-1]["came"] - rows[0]["came"])
    print(f"{len(rows)} frames at {rate:.1f} frames/s; the first after {rows[0]['came'] - start:.1f} s")


def tracking(folder, arguments, extra):
    video, motions = moving_eye(folder, 5 * RATE, blinks=True)
    drawn = [eyes.vessels(1 + 0.03 * np.sin(2 * np.pi * 1.2 * n / RATE), side=320) for n in range(25)]
    frames = [
        eyes.moved(drawn[n % 25], np.multiply(m, (0.5, 0.5, 1, 1)), (256, 256), 2, n)
        for n, m in enumerate(motions)
    ]
    pulses = (
        eyes.save_video(folder / "lossless.mkv", frames, pix_fmt="gray"),
        save_h264(folder / "h264.mp4", frames),
    )
    results = list(raypipe.stream(video, *pulses))
    eye = [frame.summary for frame in results if frame.image == str(video)]
    print(Counter(("blink" if row["frame"] % 50 - 29 in BLINK else "open", row["tracking"]) for row in eye))
    misses = [
        eyes.worst_miss([row[name] for name in Motion._fields], motions[row["frame"]], SHAPE)
        for row in eye
        if row["tracking"] == "tracked"
    ]
    print(f"Registration, at the worst corner: median {np.median(misses):.2f} px, most {max(misses):.2f} px")
    for name in (video, *pulses):
        series = {}
        for frame in results:
            for row in frame.tracks.to_pylist() if frame.image == str(name) else ():
                series.setdefault(row["track"], []).append((frame.time, row["width"]))
        series = [np.transpose(pairs) for pairs in series.values() if len(pairs) > 0.8 * len(motions)]
        if name == video:
            print(f"{len(series)} tracks; jitter {np.median([widths.std() for _, widths in series]):.2f} px")
        else:
            fits = np.sort([eyes.sine_fit(*pair) for pair in series], axis=0)[[0, -1]].T
            print(name.stem, end=": ")
            print(
                "{} tracks pulse at {:.2f} to {:.2f} Hz, by {:.2%} to {:.2%}".format(len(series), *fits.flat)
            )


def compare(folder, arguments, extra):
    from public_data import referee

    random = np.random.default_rng(0)
    for name, count in (("drive", 10), ("stare", 5), ("chase", 5), ("hrf", 3)):
        photographs = [read_image(case.image) for case in referee.DATASETS[name]()[:count]]
        same, misses = [], []
        for pixels in photographs:
            motion = (
                *random.uniform(-0.1, 0.1, 2) * len(pixels),
                random.uniform(-180, 180),
                random.uniform(0.8, 1.25),
            )
            other = eyes.moved(pixels, motion, noise=2)
            start = time.monotonic()
            same.append(raypipe.compare(pixels, other))
            seconds = time.monotonic() - start
            misses.append(eyes.worst_miss(same[-1].motion, motion, pixels.shape))
        hazy = [raypipe.compare(pixels, eyes.noisy(eyes.veiled(pixels), 2, 0)) for pixels in photographs]
        others = [raypipe.compare(*pair) for pair in itertools.pairwise(photographs)]
        changed = np.concatenate([result.changes["changed"] for result in same])
        print(
            f"{name}: matched {min(result.matched for result in same):.2f} or more, to {max(misses):.2f} px;",
            f"median change at most {max(abs(result.median_percent) for result in same):.1f}%,",
            f"and {max(abs(result.median_percent) for result in hazy):.1f}% under haze;",
            f"{changed.sum()} of {len(changed)} segments flagged; {seconds:.2f} s.",
            f"{sum(not result.same_eye for result in others)} of {len(others)} other eyes refused,",
            f"matched at most {max(result.matched for result in others):.2f}",
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (live, soak, file, tracking, compare)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--feeds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=30)
    known, unknown = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[known.job](Path(scratch), known, unknown)
