import io
import os
import struct
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypipe.errors import RunError
from raypipe.inputs import Inputs
from tests.raypipe import toy
from tests.raypipe.test_decoding import dicom


@pytest.fixture
def photos(tmp_path):
    for number, name in enumerate(["a.1.png", "a.2.PNG", "sub/a.1.png", "sub/глаз 眼 [1].png"], 1):
        toy.save(tmp_path / "in" / name, number)
    return tmp_path / "in"


ALL = {"in/a.1.png": 1, "in/a.2.PNG": 2, "in/sub/a.1.png": 3, "in/sub/глаз 眼 [1].png": 4}


def test_a_folder_as_people_have_it(photos, run, found):
    for name in (".DS_Store", "sub/Thumbs.db", "._a.1.png", "notes.txt", "README", "sub/labels.csv"):
        (photos / name).write_text("not an image")
    (photos / "IM0001").write_bytes(dicom(toy.pixels(5), "MONOCHROME2", 16))
    (photos / "1.2.840.7").write_bytes(dicom(toy.pixels(6), "MONOCHROME2", 16))
    toy.save(photos / os.fsdecode(b"caf\xe9.png"), 7)
    toy.save(photos / "pages.tif", 8, 9)
    (photos / "sub/loop").symlink_to(photos)
    progress = run(photos)
    extra = {
        "in/IM0001": 5,
        "in/1.2.840.7": 6,
        r"in/caf\xe9.png": 7,
        "in/pages.tif#0": 8,
        "in/pages.tif#1": 9,
    }
    assert found() == ALL | extra
    assert "3 passed over: not named as an image" in progress.summary()
    assert Inputs([str(photos)], "/out").count() == 8


def test_bad_files_get_rows_that_name_the_cause(photos, run, found):
    (photos / "empty.jpg").touch()
    (photos / "page.jpg").write_text("<html>")
    (photos / "link.jpg").symlink_to("nowhere")
    (photos / "broken.zip").write_text("PK")
    os.mkfifo(photos / "pipe.jpg")
    assert run(photos).failed == 5
    causes = {
        "empty.jpg": "empty",
        "page.jpg": "not an image",
        "link.jpg": "No such file",
        "broken.zip": "not a zip",
    }
    for name, cause in (causes | {"pipe.jpg": "not a regular file"}).items():
        assert cause in found()[f"in/{name}"]


def test_dicom_keeps_its_spacing_and_nothing_of_the_patient(tmp_path, run, stored):
    (tmp_path / "a.dcm").write_bytes(dicom(toy.pixels(5), "MONOCHROME2", 16, PixelSpacing=[0.02, 0.01]))
    run(tmp_path / "a.dcm")
    row = stored()["a.dcm"]
    assert (row["spacing_x_mm"], row["spacing_y_mm"]) == (0.01, 0.02)
    assert "Doe" not in str(row)


@pytest.mark.parametrize(
    ("patterns", "numbers"),
    [
        (["in/*.png"], [1]),
        (["in/**/*.png"], [1, 3, 4]),
        (["in/**"], [1, 2, 3, 4]),
        (["in/s*"], [3, 4]),
        (["in/sub/глаз 眼 [1].png"], [4]),
        (["in", "in/sub", "./in/a.1.png"], [1, 2, 3, 4]),
    ],
)
def test_patterns_and_overlapping_inputs(photos, run, found, monkeypatch, patterns, numbers):
    monkeypatch.chdir(photos.parent)
    run(*patterns)
    assert sorted(found().values()) == numbers


def test_the_working_folder_is_not_part_of_a_pattern(tmp_path, run, found, monkeypatch):
    monkeypatch.chdir(toy.save(tmp_path / "visit [1]/a.png", 1).parent)
    run("*.png")
    assert found() == {"visit [1]/a.png": 1}


@pytest.mark.parametrize("name", ["missing", "in/*.jpg", "empty", "empty.txt"])
def test_an_input_that_matches_nothing_stops_the_run_before_it_writes(photos, tmp_path, run, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.txt").touch()
    with pytest.raises(RunError, match=name.replace("*", r"\*")):
        run(photos, tmp_path / name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("out", ["in", "in/results"])
def test_a_run_reads_no_results_folder(photos, tmp_path, run, found, out):
    run(photos / "a.1.png", out=photos / "earlier", pictures=("mask",))
    for _ in range(2):
        run(photos, out=tmp_path / out, pictures=("mask", "overlay"))
    assert found(tmp_path / out) == ALL
    assert (tmp_path / out / "masks/sub/a.1.png.png").exists()


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members:
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
        for name, data in members:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return path


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["x.zip", "x.tar", "x.tar.gz", "x.tar.xz", "x.tar.zst"])
def test_archives_are_read_in_place(tmp_path, run, found, png, name):
    members = [("./a/1.png", png(1)), ("a/1.png", png(2)), ("p.tif", png(3, 4)), ("__MACOSX/a/x.png", b"")]
    members += [("IM1", dicom(toy.pixels(5), "MONOCHROME2", 16)), ("notes.txt", b"")]
    assert run(pack(tmp_path / name, members)).passed_over.total() == 1
    expected = {"/a/1.png": 1, "~2/a/1.png": 2, "/p.tif#0": 3, "/p.tif#1": 4, "/IM1": 5}
    assert found() == {name + member: number for member, number in expected.items()}
    assert run(tmp_path / name).ok == 0


@pytest.mark.parametrize("name", ["x.zip", "x.tar"])
def test_no_name_leads_out_of_the_results_folder(tmp_path, run, stored, png, name):
    names = [
        "../../../up.png",
        f"{tmp_path}/absolute.png",
        "..\\..\\b.png",
        "é" * 200 + ".png",
        "d/" * 900 + "e.png",
    ]
    archive, out = pack(tmp_path / name, [(name, png(1)) for name in names]), tmp_path / "a/b/out"
    before = set(tmp_path.rglob("*.png"))
    run(archive, out=out, pictures=("mask",))
    written = set(tmp_path.rglob("*.png")) - before
    assert written == {(out / row["mask"]).resolve() for row in stored(out).values()}
    assert len(written) == len(names)
    assert all(path.is_relative_to(out / "masks") for path in written)


@pytest.mark.parametrize(
    ("name", "kept"), [("x.tar", 2048), ("x.tar", 2100), ("x.tar", 2600), ("x.tar.gz", -30)]
)
def test_a_truncated_archive_fails_until_it_is_mended(tmp_path, run, found, png, name, kept):
    members = [(f"{number}.png", png(number)) for number in range(1, 5)]
    path = pack(tmp_path / name, members)
    path.write_bytes(path.read_bytes()[:kept])
    run(path)
    assert found()[f"{name}/1.png"] == 1
    assert "cannot be read to its end" in found()[name]
    run(pack(path, members))
    assert found() == {f"{name}/{number}.png": number for number in range(1, 5)}


def test_a_huge_member_is_refused_from_the_directory(tmp_path, run, found, png):
    data = bytearray(pack(tmp_path / "x.zip", [("huge.png", png(1))]).read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 3 * 2**30)
    (tmp_path / "x.zip").write_bytes(data)
    run(tmp_path / "x.zip")
    assert found() == {"x.zip/huge.png": "the file is larger than the limit of 1 GiB"}


@pytest.mark.parametrize(
    "text",
    [
        "id,path,status\n007,a.1.png,well\n,sub/a.1.png,NA\n",
        "\ufeffid;Path;status\r\n;;\r\n007;a.1.png;well\r\n\r\n;sub/a.1.png;NA\r\n;;\r\n",
        'Cohort of 2026,,\nsep=,\n"id", "path", "status",\n007, "a.1.png", well,\n"", "sub/a.1.png", "NA"',
        "id\tfile\tstatus\r007\ta.1.png \twell\r\t./sub/a.1.png\tNA\r",
    ],
)
def test_a_csv_list_carries_its_columns_as_text(photos, run, stored, text):
    (photos / "list.csv").write_bytes(text.encode())
    run(photos / "list.csv")
    carried = {name: (row["id"], row["list_status"], row["status"]) for name, row in stored().items()}
    assert carried == {"in/a.1.png": ("007", "well", "ok"), "in/sub/a.1.png": (None, "NA", "ok")}


def test_a_text_list_names_files_folders_and_missing_files(photos, run, found):
    (photos / "list.txt").write_bytes(f'\ufeff"{photos}/a.1.png"\r\n\r\nsub\r\ngone.png\r\na.1.png'.encode())
    assert run(photos / "list.txt").passed_over == {"named more than once": 1}
    rows = found()
    assert "No such file" in rows.pop("in/gone.png")
    assert sorted(rows.values()) == [1, 3, 4]


def test_new_and_edited_columns_of_a_list_reach_finished_rows(photos, tmp_path, run, stored):
    run(photos)
    for ages in ([61, 47], [62, 47]):
        pq.write_table(pa.table({"photo": ["a.1.png", "a.2.PNG"], "age": ages}), photos / "list.parquet")
        assert run(photos / "list.parquet", path_column="photo").ok == 0
        assert [row["age"] for _, row in sorted(stored().items())] == [*ages, None, None]
    run(toy.save(photos / "new.png", 9))
    assert stored()["in/a.1.png"]["age"] == 62
    assert len({pq.read_schema(path) for path in (tmp_path / "out/images").iterdir()}) == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id,photo\n1,a.1.png", "--path-column"),
        ("path\na.1.png".encode("utf-16"), "UTF-8"),
        (b"path,id\na.1.png,1,5", "more cells"),
        (b'path,id\na.1.png,"1\na.2.PNG,2', "unexpected end"),
    ],
)
def test_a_list_that_cannot_be_read_says_why(photos, run, data, cause):
    (photos / "list.csv").write_bytes(data)
    with pytest.raises(RunError, match=cause):
        run(photos / "list.csv")
