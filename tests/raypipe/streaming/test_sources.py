from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.streaming import feeds
from raypipe.streaming.addresses import for_ffmpeg, public
from raypipe.streaming.cameras import Camera, SourceError, Video, as_sources
from raypipe.streaming.feeds import Clock, Past
from tests import eyes
from tests.feeds import PASSWORD, MjpegServer


def read(address):
    return [(stamp, develop()) for stamp, develop in Video(str(address), 60, {}).exposures()]


@given(st.text(), st.sampled_from(["rtsp://", "HTTP://", "rtsp:/", "rtps://", ""]))
def test_no_password_reaches_a_name(password, scheme):
    assert public(f"{scheme}ann:x{password}@cam:554/eye?n=1") == f"{scheme}cam:554/eye?n=1"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="%@")), st.sampled_from(["", "@", "@b", "@b#1"])
)
def test_a_password_is_sent_as_it_was_typed(start, end):
    url = urlsplit(for_ffmpeg(f"rtsp://ann:x{start}{end}@cam:554/eye"))
    assert (url.hostname, url.port, url.path, unquote(url.password)) == ("cam", 554, "/eye", f"x{start}{end}")


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("http://cam/video.cgi?user=ann&pwd=hush&size=2", "http://cam/video.cgi?user=ann&pwd=***&size=2"),
        ("rtsp://cam/user=ann&Password=hush&channel=1", "rtsp://cam/user=ann&Password=***&channel=1"),
        ("http://cam/live?loginpas=hush&access_token=hush", "http://cam/live?loginpas=***&access_token=***"),
        ("http://cam/video.cgi?pwd=P@ssw0rd&size=2", "http://cam/video.cgi?pwd=***&size=2"),
        ("http://cam?pwd=P@ssw0rd", "http://cam?pwd=***"),
        ("http://ann:hush@cam/video.cgi?pwd=P@ssw0rd", "http://***"),
        ("rtsp://ann:xkey=1@cam/eye", "rtsp://cam/eye"),
        ("/data/ann@clinic/12:30 pass=2.mp4", "/data/ann@clinic/12:30 pass=2.mp4"),
    ],
)
def test_secret_values_are_masked_in_urls_alone(address, name):
    assert public(address) == name


def test_escaped_passwords_and_plain_urls_are_left_alone():
    for url in (
        "rtsp://ann:a%40b@cam/eye",
        "http://cam:80/a@b",
        "http://cam?pwd=a@b",
        "rtsp://[::1]:554/eye",
    ):
        assert for_ffmpeg(url) == url
    with pytest.raises(ValueError, match="unclear where the password ends"):
        for_ffmpeg("http://ann:hush@cam/eye?mail=ann@example.org")


def test_sources_get_names_of_their_own(clip, monkeypatch):
    monkeypatch.chdir(clip.parent)
    given = [clip, clip.name, "rtsp://a:1@cam/eye", "rtsp://b:2@cam/eye", [], []]
    names = [source.name for source in as_sources(given, 5, {})]
    assert names == [str(clip), "rtsp://cam/eye", "rtsp://cam/eye~2", "camera", "camera~2"]


@pytest.mark.parametrize(
    ("pix_fmt", "shape", "dtype"),
    [("gray", (33, 47), "u1"), ("gray16le", (33, 47), "u2"), ("bgr0", (33, 47, 3), "u1")],
)
def test_lossless_video_gives_its_own_pixels_and_times(tmp_path, pix_fmt, shape, dtype):
    frames = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, *shape), dtype)
    found = read(eyes.save_video(tmp_path / "é: a,b %d.mkv", frames, pix_fmt=pix_fmt, rate=10))
    assert [stamp for stamp, _ in found] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert np.array_equal([pixels for _, pixels in found], frames)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.avi", "libx264"),
        ("a.ts", "libx264"),
        ("a.h264", "libx264"),
        ("a.mov", "mpeg4"),
    ],
)
def test_compressed_video_is_read_whole_and_in_order(tmp_path, name, codec):
    frames = [np.full((48, 64, 3), (200, 10 * n, 30), np.uint8) for n in range(20)]
    found = read(eyes.save_video(tmp_path / name, frames, codec, "yuv420p", rate=25))
    assert np.array([pixels[0, 0] for _, pixels in found]) == pytest.approx(np.array(frames)[:, 0, 0], abs=5)
    assert np.diff([stamp for stamp, _ in found]) == pytest.approx(0.04, abs=1e-3)


def test_a_phone_held_on_its_side_gives_upright_frames(tmp_path):
    stored = np.arange(32 * 48, dtype=np.uint8).reshape(32, 48)
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        video = container.add_stream("png", rate=10, width=48, height=32, pix_fmt="gray")
        video.set_display_rotation(90)  # anticlockwise
        container.mux(video.encode(av.VideoFrame.from_ndarray(stored, "gray")) + video.encode())
    assert np.array_equal(read(tmp_path / "a.mov")[0][1], np.rot90(stored))


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video = container.add_stream("ffv1", rate=10, width=48, height=32, pix_fmt="gray")
        container.metadata["title"] = video.metadata["title"] = "Muller"
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 48), np.uint8), "gray")
        container.mux(video.encode(frame) + video.encode())
    stored = (tmp_path / "a.mkv").read_bytes()
    assert stored.count(b"Muller") == 2
    (tmp_path / "a.mkv").write_bytes(stored.replace(b"Muller", "Müller".encode("latin-1")))
    assert len(read(tmp_path / "a.mkv")) == 1


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_truncated_file_says_so(tmp_path, small_frames, name):
    path = eyes.save_video(tmp_path / name, small_frames, pix_fmt="gray")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SourceError, match="cut short"):
        read(path)


def test_what_is_no_video_is_refused_with_its_cause(tmp_path, clip):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "list.ffconcat").write_text(f"ffconcat version 1.0\nfile {clip.name}\n")
    (tmp_path / "pages.tif").write_bytes(b"II*\0" + bytes(99))
    for address, cause in {
        tmp_path / "absent.mp4": "No such file",
        tmp_path: "is a folder",
        tmp_path / "empty.mp4": "is empty",
        tmp_path / "list.ffconcat": "not a video",
        tmp_path / "pages.tif": "raypipe run",
        "/dev/video987": "cannot be used as a camera",
        f"rtps://ann:{PASSWORD}@cam/eye": "^rtps://cam/eye: a camera's URL starts with",
    }.items():
        with pytest.raises(SourceError, match=cause):
            read(address)


def test_a_file_on_a_web_server_is_not_live(clip):
    with MjpegServer([], file=clip.read_bytes()) as server:
        video = Video(server.url("file"), 60, {})
        assert (len(list(video.exposures())), video.live, video.reconnects) == (12, False, False)


def test_a_wrong_address_or_password_is_named(rtsp):
    with MjpegServer([]) as http:
        for server in (rtsp, http):
            with pytest.raises(SourceError, match="^the user name or password is wrong$"):
                read(server.url(password="guess"))
            with pytest.raises(SourceError, match="^the server has no stream at this path$"):
                read(server.url("ear"))
    with pytest.raises(SourceError, match="^Connection refused$"):
        read(http.url())


def test_the_clock_follows_the_camera_and_bridges_its_jumps():
    clock = Clock(Past())
    readings = [(50, 7), (50.1, 7.3), (50.2, 7.3), (3, 7.5), (9000, 7.6), (None, 8), (9001, 8.5), (9002, 9)]
    assert [clock.read(*pair) for pair in readings] == pytest.approx([0, 0.1, 0.2, 0.4, 0.5, 0.9, 1.4, 2.4])
    clock.interrupt()
    assert clock.read(9003, 12) == pytest.approx(5.4)


def test_a_burst_of_live_frames_is_kept_whole_until_it_has_had_to_wait(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(feeds, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def taken(frames, waited_s):
        feed = feeds.Feed(Camera((n, np.zeros((4, 4))) for n in range(frames)), feeds.Past(), lambda: None)
        feed.run()
        now[0] += waited_s
        return [shot.frame for shot in iter(feed.take, None)]

    assert taken(3, 0.01) == [0, 1, 2]
    assert taken(50, 0.01) == [47, 48, 49]
    assert taken(3, 1 / 30) == [2]
