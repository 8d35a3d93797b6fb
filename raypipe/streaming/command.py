"""`raypipe stream` and `raypipe compare`. Slow imports are inside them, so that help comes at once."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from raypipe.options import (
    NOT_DONE,
    SOME_FAILED,
    execution_options,
    extraction_options,
    reported_errors,
    stoppable,
)
from raypipe.streaming.addresses import public

if TYPE_CHECKING:
    from raypipe.streaming.comparison import Comparison
    from raypipe.streaming.frames import Frame

TABLES = ("images", "points", "segments", "junctions", "tracks")
SECONDS = click.FloatRange(0, min_open=True)
DIFFERENT_EYES = 1
CHANGES_SHOWN = 10


def _pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("write it as NAME=VALUE")
    return dict(value.split("=", 1) for value in values)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--out", metavar="DIR", help="The results folder. Optional with --view or --arrow.")
@click.option("--view", is_flag=True, help="Serve a live page, and print its address.")
@click.option("--view-host", default="127.0.0.1", metavar="HOST", help="Where the page listens.")
@click.option("--view-port", type=click.IntRange(0, 65535), metavar="N", help="[default: a free one]")
@click.option("--overlays", is_flag=True, help="Write a video of each source, with its centerlines.")
@click.option(
    "--arrow",
    type=click.Choice([*TABLES, "references"]),
    help="Write this table to standard output, as an Arrow IPC stream.",
)
@click.option(
    "--tables", default=",".join(TABLES), metavar="NAMES", help="The tables to store; `images` always is."
)
@click.option("--duration", "duration_s", type=SECONDS, metavar="SECONDS", help="Stop after this long.")
@click.option(
    "--stall", "stall_s", type=SECONDS, default=5.0, metavar="SECONDS", help="When a feed counts as lost."
)
@click.option(
    "--input-option",
    "input_options",
    multiple=True,
    callback=_pairs,
    metavar="NAME=VALUE",
    help="An input option of ffmpeg's, such as video_size=640x480.",
)
@extraction_options
@execution_options
def stream(
    sources: Sequence[str],
    view: bool,
    view_host: str,
    view_port: int | None,
    arrow: str | None,
    tables: str,
    **options: Any,
) -> None:
    """Find the vessels in every frame of videos and live cameras, and follow their widths.

    A SOURCE is a video file, a camera device such as /dev/video0, or an rtsp:// or http:// URL. Files are
    processed whole. Live sources drop frames rather than fall behind, and run until Ctrl-C or --duration.

    The exit status is 0 when all went well, 1 when a source or a frame failed, and 2 when nothing was done.
    """
    if not (options["out"] or view or arrow):
        raise click.UsageError("Give --out, --view or --arrow.")
    if arrow and sys.stdout.isatty():
        raise click.UsageError("--arrow writes binary data: pipe it to a program or a file.")
    if options["input_options"] or any(public(source) != source for source in sources):
        from setproctitle import setproctitle

        # `ps` shows the command line to every user, and Ray copies it into its own records.
        setproctitle(" ".join(["raypipe stream", *map(public, sources)]))

    def summary() -> str:
        return "".join(f"{name}: {tally}\n" for name, tally in tallies.items() if tally.frames)

    tallies: dict[str, Any] = {}
    with stoppable(lambda: f"{summary()}Stopped.", err=True), reported_errors(), ExitStack() as stack:
        import cv2
        from tqdm import tqdm

        from raypipe.streaming import library
        from raypipe.streaming.pipe import ArrowPipe
        from raypipe.streaming.tally import Tally
        from raypipe.streaming.view import View

        cv2.setNumThreads(1)  # the cores are the actors'
        names = [name.strip() for name in tables.split(",")]
        frames, tallies = library.stream(*sources, tables=names, **options), defaultdict(Tally)
        sinks: list[Callable[[Frame], object]] = [lambda frame: tallies[frame.image].add(frame)]
        if view:
            page = stack.enter_context(closing(View(view_host, view_port or 0)))
            click.echo(f"Live page: {page.url}", err=True)
            sinks.append(page.add)
        if arrow:
            sinks.append(stack.enter_context(closing(ArrowPipe(arrow))).add)
        stack.enter_context(closing(frames))
        stack.enter_context(suppress(BrokenPipeError))  # the reader has had enough
        for frame in tqdm(frames, unit=" frames", disable=None, leave=False):
            for sink in sinks:
                sink(frame)
    click.echo(summary(), nl=False, err=bool(arrow))
    failed = any(tally.error or tally.states["failed"] for tally in tallies.values())
    if failed and not any(tally.frames for tally in tallies.values()):
        sys.exit(NOT_DONE)
    if options["out"]:
        click.echo(f"Results: {options['out']}", err=bool(arrow))
    sys.exit(SOME_FAILED if failed else 0)


@click.command()
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the table and the picture go.  [default: A-vs-B]",
)
@extraction_options
def compare(a: Path, b: Path, out: Path | None, **options: Any) -> None:
    """Give each vessel's change in width from photograph A to photograph B of the same eye.

    The exit status is 0 when they were compared, 1 when they are not the same eye, and 2 on an error.
    """
    with reported_errors():
        from raypipe.streaming import comparison

        result = comparison.compare(a, b, **options)
        result.save(out := out or Path(f"{a.stem[:100]}-vs-{b.stem[:100]}"))
    click.echo(f"{_verdict(result)}\nResults: {out}")
    sys.exit(0 if result.same_eye else DIFFERENT_EYES)


def _verdict(result: Comparison) -> str:
    if not (motion := result.motion):
        return f"Not the same eye, or too little of it in common: {result.matched:.0%} of the vessels match."
    rows = result.changes.to_pylist()
    changed = sorted((row for row in rows if row["changed"]), key=lambda row: -abs(row["change"]))
    lines = [
        f"The same eye: {result.matched:.0%} of the vessels match.",
        f"From A to B: shift {motion.shift_x:+.2f}, {motion.shift_y:+.2f} px;"
        f" rotation {motion.rotation:+.2f}°; zoom {motion.zoom:.4f}.",
        f"{len(changed)} of {len(rows)} segments changed beyond noise.",
    ]
    lines += [
        "  segment {segment} at {x:.0f}, {y:.0f}: {width_a:.2f} to {width_b:.2f} px, {percent:+.1f}%".format(
            **row
        )
        for row in changed[:CHANGES_SHOWN]
    ]
    if result.median_percent is not None:
        lines.append(f"Median change in width: {result.median_percent:+.1f}%.")
    return "\n".join(lines)
