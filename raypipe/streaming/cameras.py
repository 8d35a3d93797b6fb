"""Sources of frames: video files, devices and network cameras through ffmpeg's libraries, and arrays."""

import math
import os
import re
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from raypipe import storage
from raypipe.errors import printable
from raypipe.pixels import as_pixels, check_size
from raypipe.streaming.addresses import SCHEMES, for_ffmpeg, is_url, public

KEY_FRAME_PATIENCE_S = 15.0
# ffmpeg otherwise studies a feed for seconds, and then gives those frames all at once.
_PROMPTLY = {"fpsprobesize": "0", "analyzeduration": "100000"}
_RTSP = {"rtsp_transport": "tcp", "allowed_media_types": "video", "probesize": "32"}
_UNTIMED = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}  # formats for which ffmpeg makes the times up
_CAUSES = {
    av.error.HTTPUnauthorizedError: "the user name or password is wrong",
    av.error.HTTPForbiddenError: "the server refuses this user",
    av.error.HTTPNotFoundError: "the server has no stream at this path",
    av.error.InvalidDataError: "it is not a video that can be read",
    av.error.ArgumentError: "it is not a video that can be read, or its address or an input option is wrong",
    av.error.EOFError: "it ended before its first frame",
}


class SourceError(ValueError):
    """Why a source gives no more frames."""


class Exposure(NamedTuple):
    stamp: float | None
    """Seconds on the source's clock, if it has one."""
    develop: Callable[[], np.ndarray]
    """Gives the pixels. A frame that is dropped is spared this work."""


class Source(ABC):
    name: str
    live = False
    """Whether frames may be dropped. It is sure once the first has come."""
    reconnects = False
    version: str | None = None
    """Of a file, so that it can be resumed."""

    @abstractmethod
    def exposures(self) -> Generator[Exposure]:
        """Those of one connection."""


class Camera(Source):
    """Frames as a camera's own SDK gives them: an iterable of (seconds, array), grey or RGB, 8 or 16 bits.

    If it is `live`, the iterable is drawn on as fast as it yields, and the newest frame wins. Otherwise every
    frame is processed. Arrays are copied at once, so their buffers may be reused.
    """

    def __init__(
        self, frames: Iterable[tuple[float, np.ndarray]], name: str = "camera", *, live: bool = True
    ) -> None:
        self._frames, self.name, self.live = iter(frames), public(name), live

    def exposures(self) -> Generator[Exposure]:
        for pair in self._frames:
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Real)):
                raise SourceError("each frame must be a pair: its time in seconds, and its array")
            if not math.isfinite(pair[0]):
                raise SourceError(f"a frame's time is {pair[0]}")
            yield Exposure(float(pair[0]), partial(as_pixels, np.array(pair[1])))


class Video(Source):
    """A file, a device or a URL. `options` are ffmpeg's, for its input."""

    def __init__(self, address: str, stall_s: float, options: Mapping[str, str]) -> None:
        self._stall_s, self._reformatter = stall_s, VideoReformatter()
        self._format: str | None = None
        self._target, self.name, self.live = address, printable(public(address)), True
        if is_url(address):
            self._target = for_ffmpeg(address)
            self._options = _PROMPTLY | {"tls_verify": "1"} | (_RTSP if self._target[:4] == "rtsp" else {})
        elif "://" in address and not storage.is_remote(address):
            raise SourceError(f"{self.name}: a camera's URL starts with one of {', '.join(SCHEMES)}")
        elif _is_device(address):
            self._options, self._format = _PROMPTLY, "avfoundation" if sys.platform == "darwin" else "v4l2"
            if address.isdecimal() and self._format == "v4l2":
                self._target = self.name = f"/dev/video{address}"
        else:
            self._options = {"protocol_whitelist": "none"}  # a playlist may not lead anywhere else
            self._target, self.live = storage.absolute(address), False
            status = storage.stat_or_error(self._target)
            if isinstance(status, OSError):
                raise SourceError(f"{self.name}: {status.strerror or 'it is not a regular file'}")
            if status.is_folder:
                raise SourceError(f"{self.name} is a folder: name the videos in it")
            if not status.size:
                raise SourceError(f"{self.name} is empty")
            self.name, self.version = printable(self._target), status.version
        self._options = {**self._options, **options}
        self._is_file, self.reconnects = not self.live, self.live

    def exposures(self) -> Generator[Exposure]:
        try:
            with ExitStack() as stack:
                container = stack.enter_context(self._open(stack))
                if not container.streams.video:
                    raise SourceError("it holds no video")
                if container.format.name == "tiff_pipe":
                    raise SourceError("it is a TIFF: use `raypipe run`, or give its pages to the library")
                if self._target.startswith("http") and container.duration:  # a file on a web server
                    self.live = self.reconnects = False
                    self.version = f"{container.size}-{container.duration}"
                for stamp, frame in self._decode_live(container) if self.live else _decode_whole(container):
                    yield Exposure(stamp, partial(self._develop, frame))
        except av.FFmpegError as error:  # its own text has the address, with the password
            raise SourceError(self._cause(error)) from None

    def _open(self, stack: ExitStack) -> InputContainer:
        if self._is_file:
            file = stack.enter_context(storage.open_file(self._target))
            return av.open(file, "r", options=self._options)
        return av.open(self._target, "r", self._format, self._options, timeout=self._stall_s)

    def _cause(self, error: av.FFmpegError) -> str:
        if isinstance(error, av.error.ExitError):
            return f"nothing came for {self._stall_s:g} s"
        if self._format:
            return f"it cannot be used as a camera: {error.strerror}"
        if error.errno == 5 and not self._is_file:
            return "the host is unknown, or the connection to it failed"
        return _CAUSES.get(type(error), error.strerror or type(error).__name__)

    def _decode_live(self, container: InputContainer) -> Iterator[tuple[float | None, av.VideoFrame]]:
        last, timed = time.monotonic(), container.format.name not in _UNTIMED
        for _, frames in _decode(container):
            if frames:
                yield from ((frame.time if timed else None, frame) for frame in frames)
                last = time.monotonic()
            elif time.monotonic() - last > (patience := max(self._stall_s, KEY_FRAME_PATIENCE_S)):
                raise SourceError(f"no frame could be decoded for {patience:g} s")

    def _develop(self, frame: av.VideoFrame) -> np.ndarray:
        check_size(frame.height, frame.width)
        grey, deep = frame.format.name.startswith("gray"), frame.format.components[0].bits > 8
        kind = (("rgb24", "rgb48le"), ("gray", "gray16le"))[grey][deep]
        pixels = self._reformatter.reformat(frame, format=kind, threads=1).to_ndarray()
        return as_pixels(np.rot90(pixels, round(frame.rotation / 90)))


def _is_device(address: str) -> bool:
    numbered = address.isdecimal() and not Path(address).exists()
    return numbered or bool(re.fullmatch(r"/dev/(video\d+|v4l/.*)", address))


def _decode(container: InputContainer) -> Iterator[tuple[av.Packet, list[Any] | None]]:
    """Every packet, with the frames that it completes: None if it is damaged."""
    video = container.streams.best("video")
    for packet in container.demux():
        try:
            yield packet, packet.decode() if packet.stream is video else []
        except av.FFmpegError:
            yield packet, None


def _decode_whole(container: InputContainer) -> Iterator[tuple[float, av.VideoFrame]]:
    """All frames that can be decoded, and then an error if some could not."""
    video, damaged, packets, end = container.streams.best("video"), 0, 0, 0.0
    assert isinstance(video, av.VideoStream)
    period = 1 / float(video.average_rate or video.guessed_rate or 25)
    avi = container.format.name == "avi"  # it mistimes reordered frames, and hides a cut from its duration
    seconds, mistimed = -period, avi and video.codec_context.has_b_frames
    for packet, frames in _decode(container):
        for frame in frames or ():
            timed = not mistimed and frame.pts is not None and frame.time > seconds
            seconds = frame.time if timed else seconds + period
            yield seconds, frame
        damaged += frames is None or packet.is_corrupt
        packets += packet.stream is video and packet.size > 0
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
    promised = video.frames * period if avi else (container.duration or 0) / av.time_base
    if (not video.frames or packets < video.frames) and 0 < end < promised - 2.5 * period:
        raise SourceError(f"it is cut short: it ends at {end:.2f} s of {promised:.2f} s")
    if damaged:
        raise SourceError(f"{damaged} of its frames {'is' if damaged == 1 else 'are'} damaged")


SourceLike = str | os.PathLike[str] | int | Camera | Iterable[Any]


def as_sources(given: Iterable[SourceLike], stall_s: float, options: Mapping[str, str]) -> list[Source]:
    """One that is given twice is read once. Different ones that have one name get a `~2` after it."""
    sources: dict[object, Source] = {}
    for source in given:
        if isinstance(source, str | os.PathLike | int):
            video = Video(str(source) if isinstance(source, int) else os.fspath(source), stall_s, options)
            sources[source if video.live else video.name] = video
        else:
            sources[id(source)] = source if isinstance(source, Camera) else Camera(source, live=False)  # type: ignore[arg-type]
    if not sources:
        raise SourceError("give at least one source")
    seen: Counter[str] = Counter()
    for found in sources.values():
        seen[found.name] += 1
        found.name += f"~{seen[found.name]}" if seen[found.name] > 1 else ""
    return list(sources.values())
