"""The annotated video of a source."""

import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import count
from typing import IO

import av
import cv2
import numpy as np

from raypipe import storage
from raypipe.drawing import draw_overlay
from raypipe.jobs import Item
from raypipe.recorder import picture_path
from raypipe.results_folder import ResultsFolder
from raypipe.streaming.frames import Frame

MOST_WAITING = 8  # frames
_TICK = Fraction(1, 90_000)
# In fragments of half a second, so that the file plays as it grows and after a crash.
_MP4 = {"movflags": "empty_moov+default_base_moof", "frag_duration": "500000", "flush_packets": "1"}
_H264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23", "g": "60", "threads": "1"}


class Overlays:
    """Each source gets a video, and another whenever its size changes."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder = folder
        self._films: dict[str, _Film] = {}

    def add(self, frame: Frame) -> None:
        """Sets the frame's `overlay`, unless it is live and the encoder is too busy to take it."""
        if frame.pixels is None:
            return
        film = self._films.get(frame.image)
        if not film or film.shape != frame.pixels.shape[:2]:
            if film:
                film.close()
            film = self._films[frame.image] = _Film(self._folder.location, self._new_path(frame), frame)
        if film.add(frame, wait=frame.utc is None):
            frame.summary["overlay"] = film.path

    def close(self) -> None:
        with ThreadPoolExecutor() as threads:
            list(threads.map(_Film.close, self._films.values()))

    def _new_path(self, frame: Frame) -> str:
        name, root = frame.image, self._folder.manifest["picture_root"]
        if not name.startswith("/"):
            name, root = "/" + name.split("://")[-1].replace(":", "_"), ""
        stem = picture_path("overlay", Item(name, "", None, None, None), root).removesuffix(".png")
        taken = {film.path for film in self._films.values()}
        paths = (f"{stem}{f'.{number}' * (number > 1)}.mp4" for number in count(1))
        return next(p for p in paths if p not in taken and not storage.exists(f"{self._folder.location}/{p}"))


class _Film:
    """One file, drawn and encoded on a thread of its own."""

    def __init__(self, folder: str, path: str, first: Frame) -> None:
        assert first.pixels is not None
        self.path, self.shape, self._start = path, first.pixels.shape[:2], first.time or 0.0
        self._frames: queue.Queue[Frame | None] = queue.Queue(MOST_WAITING)
        self._thread = ThreadPoolExecutor(1, "raypipe overlay")
        frames = iter(self._frames.get, None)
        self._writing = self._thread.submit(
            storage.write_once, f"{folder}/{path}", partial(self._encode, frames)
        )

    def add(self, frame: Frame | None, wait: bool) -> bool:
        while not self._writing.done():
            with suppress(queue.Full):
                self._frames.put(frame, wait, timeout=0.2)
                return True
            if not wait:
                return False
        self._writing.result()
        return False

    def close(self) -> None:
        with self._thread:
            self.add(None, wait=True)
            self._writing.result()

    def _encode(self, frames: Iterator[Frame], file: IO[bytes]) -> None:
        with av.open(file, "w", "mp4", options=_MP4) as container:
            video = container.add_stream("libx264", rate=30, options=_H264, time_base=_TICK)
            video.cctx.height, video.cctx.width = (side + side % 2 for side in self.shape)
            tick = -1
            for frame in frames:
                picture = av.VideoFrame.from_ndarray(_draw(frame), "yuv420p")
                tick = max(round(((frame.time or 0) - self._start) / _TICK), tick + 1)
                picture.pts, picture.time_base = tick, _TICK
                container.mux(video.encode(picture))
                file.flush()
            container.mux(video.encode())


def _draw(frame: Frame) -> np.ndarray:
    """As planes of YUV, whose sides must be even."""
    assert frame.pixels is not None
    picture = draw_overlay(frame.pixels, frame.points, frame.junctions, least_side=1)
    rows, columns = picture.shape[:2]
    label, size = (
        f"{frame.frame}  {frame.time:.2f} s  {frame.summary['tracking'] or 'failed'}",
        columns / 1300,
    )
    corner = round(16 * size), round(40 * size)
    cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, size, (255, 255, 255), 1, cv2.LINE_AA)
    picture = cv2.copyMakeBorder(picture, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
