import itertools
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import av
import numpy as np
import pytest

import raypipe
from raypipe.models import FORMERLY_SHIPPED
from raypipe.schemas.streams import CHANGES, DETAILS, stream_tables
from raypipe.streaming import recording
from tests import eyes
from tests.feeds import PASSWORD, MjpegServer

pytestmark = pytest.mark.usefixtures("without_ray")


def endless(frames, period=0.001):
    for number, pixels in enumerate(itertools.cycle(frames)):
        yield number / 100, pixels
        time.sleep(period)


def take(frames, count):
    try:
        return list(itertools.islice(frames, count))
    finally:
        frames.close()


def test_files_are_processed_whole_and_in_order_and_stored_as_they_were_yielded(
    clip, small_frames, tmp_path, rows
):
    other = eyes.save_video(tmp_path / "other.avi", small_frames[:5], pix_fmt="gray", rate=5)
    frames = list(raypipe.stream([clip, other], out=tmp_path / "out"))
    for path, count, rate in ((clip, 12, 12), (other, 5, 5)):
        own = [frame for frame in frames if frame.image == str(path)]
        assert [frame.frame for frame in own] == list(range(count))
        assert [frame.time for frame in own] == pytest.approx(np.arange(count) / rate, abs=1e-3)
    frames.sort(key=lambda frame: frame.image)
    assert {(row["status"], row["tracking"], row["dropped"], row["utc"]) for row in rows("images")} == {
        ("ok", "tracked", 0, None)
    }
    for table in (*DETAILS, "references"):
        keys = [{"image": frame.image, "frame": frame.frame, "time": frame.time} for frame in frames]
        expected = [
            key | row for key, f in zip(keys, frames, strict=True) for row in getattr(f, table).to_pylist()
        ]
        assert rows(table) == expected != []
    locked = {name: frames[0].summary[name] for name in ("scale", "polarity")}
    assert frames[7].points.equals(raypipe.extract(small_frames[7], **locked).points)


def test_scale_and_polarity_are_locked_until_the_size_changes(small_frames):
    wide = eyes.noisy(eyes.vessels(1.5, side=160), 1, 0)
    assert raypipe.extract(wide).summary["scale"] != raypipe.extract(small_frames[0]).summary["scale"]
    larger = eyes.noisy(255 - eyes.vessels(side=200), 1, 0)
    arrays = [*small_frames[:3], wide, 255 - wide, wide, larger, larger]
    summaries = [frame.summary for frame in raypipe.stream(enumerate(arrays))]
    assert len({np.float32(summary["scale"]) for summary in summaries[:6]}) == 1
    assert [summary["polarity"] for summary in summaries] == ["dark"] * 6 + ["bright"] * 2
    assert [summary["reference"] for summary in summaries[5:]] == [0, 6, 6]


def test_a_camera_may_reuse_its_buffer_give_twelve_bits_and_fail(small_frames):
    def sdk():
        buffer = np.empty((160, 160), np.uint16)
        for number in range(4):
            buffer[:] = 16 * small_frames[3 * number].astype(np.uint16)
            yield np.float64(100 + number), buffer
        yield 104, np.zeros(3)
        raise RuntimeError("unplugged")

    *good, odd, last = raypipe.stream(sdk())
    assert [frame.time for frame in good] == [100, 101, 102, 103]
    widths = np.array([np.median(frame.tracks["width"]) for frame in good])
    assert widths / widths.mean() == pytest.approx([1.05, 1.05, 0.95, 0.95], abs=0.015)
    assert (odd.frame, odd.summary["status"], "(3,)" in odd.error) == (4, "failed", True)
    assert (last.frame, last.error) == (None, "RuntimeError: unplugged")
    assert "must be a pair" in next(raypipe.stream(small_frames)).error


def test_a_slow_reader_gets_fresh_frames_and_every_drop_is_counted(small_frames):
    given, ages, frames = [], [], []
    camera = raypipe.Camera(given.append(pair[0]) or pair for pair in endless(small_frames))
    stream = raypipe.stream(camera)
    for frame in itertools.islice(stream, 12):
        ages.append(len(given))
        frames.append(frame)
        while len(given) < ages[-1] + 20:
            time.sleep(0.005)
    stream.close()
    assert all(frame.frame >= ages[index - 5] for index, frame in enumerate(frames) if index >= 5)
    assert [frame.time for frame in frames] == [frame.frame / 100 for frame in frames]
    assert sum(1 + frame.summary["dropped"] for frame in frames) == frames[-1].frame + 1 > 100
    assert all(frame.utc < datetime.now(UTC) and frame.summary["latency"] > 0 for frame in frames)


def test_busy_cameras_and_a_file_take_equal_turns(small_frames):
    cameras = [raypipe.Camera(endless(small_frames, period), f"{period}") for period in (0.0001, 0.0005)]
    frames = take(raypipe.stream(*cameras, endless(small_frames, 0)), 90)
    counts = Counter(frame.image for frame in frames)
    assert len(counts) == 3
    assert min(counts.values()) >= 18
    assert not any(frame.summary["dropped"] for frame in frames if frame.image == "camera")


def test_a_frame_whose_actor_hangs_does_not_hold_up_a_live_source(small_frames, without_ray, monkeypatch):
    monkeypatch.setattr(without_ray, "lost", (8,))
    frames = take(raypipe.stream(raypipe.Camera(endless(small_frames))), 15)
    assert sum(1 + frame.summary["dropped"] for frame in frames) == frames[-1].frame + 1


def test_rows_are_committed_while_the_source_and_the_reader_are_idle(small_frames, tmp_path, rows, until):
    done = threading.Event()
    stream = raypipe.stream(
        itertools.chain(enumerate(small_frames[:3]), iter(done.wait, True)), out=tmp_path / "out"
    )
    list(itertools.islice(stream, 3))
    until(lambda: (tmp_path / "out/images").exists() and len(rows("images")) == 3)
    done.set()
    assert not list(stream)


def test_merging_beside_commits_loses_nothing(small_frames, tmp_path, rows, monkeypatch):
    monkeypatch.setattr(recording, "MOST_HELD", 1)
    monkeypatch.setattr("raypipe.results_folder.MAX_SMALL_PARTS", 3)
    frames = list(raypipe.stream(enumerate(small_frames), out=tmp_path / "out", tables=["tracks"]))
    assert [row["frame"] for row in rows("images")] == list(range(12))
    assert len(rows("tracks")) == sum(len(frame.tracks) for frame in frames)
    assert not (tmp_path / "out/points").exists()


def test_a_full_disk_stops_the_stream(small_frames, tmp_path, monkeypatch):
    def refuse(*_):
        raise raypipe.RunError("cannot write")

    monkeypatch.setattr(recording, "stage_details", refuse)
    with pytest.raises(raypipe.RunError, match="cannot write"):
        list(raypipe.stream(endless(small_frames), out=tmp_path / "out"))


def test_a_folder_goes_on_with_the_shipped_model_that_began_it(clip, tmp_path):
    earlier = FORMERLY_SHIPPED[1]
    take(raypipe.stream(clip, out=tmp_path / "out", model=earlier), 5)
    (resumed,) = take(raypipe.stream(clip, out=tmp_path / "out"), 1)
    assert resumed.points == take(raypipe.stream(clip, model=earlier), 6)[5].points


def test_a_file_is_resumed_with_its_tracks_and_a_new_version_is_added(clip, small_frames, tmp_path, rows):
    undisturbed = list(raypipe.stream(clip))
    take(raypipe.stream(clip, out=tmp_path / "out"), 5)
    rest = list(raypipe.stream(clip, out=tmp_path / "out"))
    assert [(frame.frame, frame.time) for frame in rest] == [(f.frame, f.time) for f in undisturbed[5:]]
    assert rest[-1].tracks["track"] == undisturbed[-1].tracks["track"]
    assert np.array(rest[-1].tracks["width"]) == pytest.approx(
        np.array(undisturbed[-1].tracks["width"]), rel=0.01
    )
    assert not list(raypipe.stream(clip, out=tmp_path / "out"))

    before = rows("tracks")
    eyes.save_video(clip, small_frames[:4], pix_fmt="gray")
    added = take(raypipe.stream(clip, out=tmp_path / "out"), 2) + list(
        raypipe.stream(clip, out=tmp_path / "out")
    )
    assert [row["frame"] for row in rows("images")] == list(range(16))
    assert rows("tracks")[: len(before)] == before
    assert min(added[0].tracks["track"].to_pylist()) > max(row["track"] for row in before)


def test_a_changed_file_on_a_web_server_gets_new_tracks(clip, small_frames, tmp_path):
    with MjpegServer([], file=clip.read_bytes()) as server:
        before = list(raypipe.stream(server.url("file"), out=tmp_path / "out"))
        server.file = eyes.save_video(clip, small_frames[:4], pix_fmt="gray").read_bytes()
        after = list(raypipe.stream(server.url("file"), out=tmp_path / "out"))
    assert min(after[0].tracks["track"].to_pylist()) > max(before[-1].tracks["track"].to_pylist())


def test_a_live_feed_outlasts_a_stall_a_new_size_and_a_restart(small_frames, tmp_path, rows, caplog, until):
    with MjpegServer(small_frames, rate=40) as server:
        stream = raypipe.stream(server.url(), out=tmp_path / "out", overlays=True, stall_s=1)
        frames = list(itertools.islice(stream, 4))
        server.flowing.clear()
        until(lambda: server.connections > 1)
        server.frames = [eyes.noisy(eyes.vessels(side=201), 1, 0)]
        server.flowing.set()
        while frames[-1].summary["columns"] != 201:
            frames.append(next(stream))
        stream.close()
        frames += take(raypipe.stream(server.url(), out=tmp_path / "out", overlays=True, stall_s=60), 3)
    stored = rows("images")
    assert [row["frame"] for row in stored] == [frame.frame for frame in frames]
    assert sum(1 + row["dropped"] for row in stored) == stored[-1]["frame"] + 1
    elapsed = [(row["utc"] - stored[0]["utc"]).total_seconds() for row in stored]
    assert [row["time"] - stored[0]["time"] for row in stored] == pytest.approx(elapsed, abs=0.3)
    assert stored[-1]["reference"] == stored[-4]["frame"] != stored[0]["reference"]
    assert "nothing came for 1 s; reconnecting" in caplog.text
    assert "receiving again" in caplog.text
    videos = Counter(row["overlay"] for row in stored if row["overlay"])
    assert len(videos) == 3
    assert {path: len(list(av.open(tmp_path / "out" / path).decode())) for path in videos} == videos
    assert PASSWORD not in caplog.text + repr(stored) + (tmp_path / "out/raypipe.json").read_text()


def test_the_annotated_video_has_every_frame_at_its_time_with_its_centerlines(clip, tmp_path):
    frames = list(raypipe.stream(clip, out=tmp_path / "out", overlays=True))
    pictures = list(av.open(tmp_path / "out/overlays/clip.mkv.mp4").decode())
    assert [picture.time for picture in pictures] == pytest.approx([frame.time for frame in frames], abs=1e-3)
    rgb = pictures[-1].to_ndarray(format="rgb24").astype(int)
    x, y = (np.rint(frames[-1].points[axis]).astype(int) for axis in "xy")
    assert np.median(rgb[y, x, 1] - rgb[y, x, 0]) > 30
    assert abs(np.median(rgb[..., 1] - rgb[..., 0])) < 3


def test_a_stream_ends_when_its_time_is_up(small_frames):
    assert not any(
        frame.error for frame in raypipe.stream(raypipe.Camera(endless(small_frames)), duration_s=0.2)
    )


def test_scanning_laser_clips_are_read_whole(shared):
    frames = list(raypipe.stream(*sorted((shared / "data/TSLO").iterdir())))
    assert Counter((frame.image[-13:], frame.error, frame.summary["rows"]) for frame in frames) == {
        ("tslo-dark.avi", None, 512): 4,
        ("tslo-stim.avi", None, 512): 9,
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tables": ["width"]}, "no table 'width'"),
        ({"overlays": True}, "folder"),
        ({"stall_s": 0}, "positive"),
    ],
)
def test_bad_options_are_refused_at_once(clip, options, cause):
    with pytest.raises(ValueError, match=cause):
        raypipe.stream(clip, **options)


def test_every_column_is_documented(checkout):
    docs = "".join(
        (checkout / "docs" / f"{page}.md").read_text() for page in ("streams", "compare", "tables")
    )
    for schema in (*stream_tables(["tracks"]).values(), CHANGES):
        assert not [name for name in schema.names if f"`{name}`" not in docs]
