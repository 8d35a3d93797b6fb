import csv
import io
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.stats import ttest_rel

import raypipe
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.cluster import ray_session
from raypipe.evaluation import evaluator, pictures
from raypipe.evaluation.command import evaluate
from raypipe.evaluation.counting import FALSE, RECALLED, RIGHT, TRUTH, Counts, count
from raypipe.evaluation.curves import Curve
from raypipe.evaluation.reference import Reference
from raypipe.evaluation.sweeps import sweep_masks
from raypipe.evaluation.tables import tabulate
from raypipe.models import load_model
from raypipe.schemas.model import Model
from raypipe.schemas.settings import Settings, settings_for
from raypipe.training import papers
from raypipe.training.command import train
from raypipe.training.datasets import Case, own_cases, public_cases


@pytest.fixture(scope="module")
def ray():
    with ray_session():
        yield


@pytest.fixture
def here(monkeypatch):
    """Tasks run in this process."""
    for module in (papers, evaluator):
        monkeypatch.setattr(
            module, "map_tasks", lambda work, shared, items, _: (work(shared, i) for i in items)
        )


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("labelled")
    images, labels = root / "images", root / "labels"
    images.mkdir(), labels.mkdir()
    for seed in range(3):
        random = np.random.default_rng(seed)
        vessels = [Vessel(arc(random.uniform(30, 70, 2), angle + 25 * seed, 250), 4) for angle in (0, 70)]
        image = render((100, 100), vessels)
        Image.fromarray(np.uint8(image + random.normal(0, 3, image.shape))).save(images / f"eye{seed}.png")
        Image.fromarray(image < 140).save(labels / f"eye{seed}.png")
    return images, labels


@pytest.fixture
def bars(tmp_path):
    """Labelled vessels: wide and dark in rows 18 to 22, thin and dark in row 50, thin and faint in row 80."""
    depth = np.zeros((100, 120))
    depth[18:23, 10:110], depth[50, 10:110], depth[80, 10:110] = 40, 40, 3
    image = 150 - depth + np.random.default_rng(0).normal(0, 2, depth.shape)
    Image.fromarray(np.uint8(np.rint(image))).save(tmp_path / "image.png")
    Image.fromarray(depth > 0).save(tmp_path / "label.png")
    return Reference(Case(tmp_path / "image.png", tmp_path / "label.png"))


def invoke(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)))


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_counts_by_subset_and_the_picture_of_them(bars):
    mask = np.zeros(bars.shape, bool)
    mask[20, 30:60] = mask[52, 10:110] = mask[83, 10:50] = (
        True  # on the first, 2 px and 3 px beside the others
    )
    sweep = sweep_masks([mask], bars.ridges)
    counts = count(sweep, bars).centerlines[:, [RIGHT, FALSE, RECALLED, TRUTH], 0]
    assert counts.tolist() == [
        [130, 40, 134, pytest.approx(298, abs=2)],
        [100, 40, 100, 200],
        [0, 40, 0, pytest.approx(100, abs=5)],
    ]
    picture = np.asarray(Image.open(io.BytesIO(pictures.draw_errors(sweep, bars))))
    assert [tuple(picture[row, 40]) for row in (52, 80, 83)] == [pictures.HIT, pictures.MISS, pictures.FALSE]


def test_wus_counts_are_of_ridge_pixels_within_the_label(bars):
    whole, wide, everything = bars.label, bars.label & ~bars.small, np.ones(bars.shape, bool)
    right, false, _, truth, small, small_truth = count(
        sweep_masks([whole, wide, everything], bars.ridges), bars
    ).ridges
    assert (right[0], false[0], small[0]) == (truth[0], 0, small_truth[0])
    assert 250 < truth[0] < 0.7 * bars.label.sum() and small[1] == 0 < small_truth[1]
    assert right[2] + false[2] == bars.ridges.n


def test_wus_table_gives_his_area():
    fp = [0, 0.0092, 0.0610, 0.1865, 0.3070, 0.3905, 0.4513, 0.4927]
    tp = [0.1376, 0.6781, 0.8582, 0.9266, 0.9591, 0.9737, 0.9815, 0.9857]
    curve = Curve(np.array(tp), np.array(fp))
    assert curve.wu_area() == pytest.approx(0.9584, abs=0.006)
    assert curve.recall_at(0.0351) == pytest.approx((0.6781 + 0.8582) / 2)


def test_figures_of_a_curve_that_turns_back():
    curve = Curve(np.array([0, 0.2, 0.4, 0.8]), np.array([np.nan, 0.5, 0.1, 0.3]))
    assert curve.area() == pytest.approx(0.2 * 0.5 + 0.2 * 0.7 + 0.4 * 0.8)
    assert curve.false_share_at(0.5) == pytest.approx(0.15) and np.isnan(curve.false_share_at(0.9))
    assert np.isnan(Curve(np.full(2, np.nan), np.ones(2)).false_share_at(0.5))  # a label without vessels
    assert [curve.recall_at(at) for at in (0.05, 0.2, 0.9)] == pytest.approx([0, 0.6, 0.8])


def test_t_tests_are_paired_by_image_and_leave_out_an_image_without_vessels():
    def scores(recalled):
        counts = np.zeros((5, 3, 6, 2))
        counts[:, :, RIGHT, 1] = counts[:, :, RECALLED, 1] = np.c_[[*recalled, 0]]
        counts[:4, :, TRUTH] = 100
        return evaluator.Scores(np.array([2, 1]), Counts(counts, counts[:, 0]), counts[..., 1:])

    first, second = [50, 60, 70, 90], [45, 58, 61, 89]
    row = tabulate({"a": scores(first), "b": scores(second)}, "vwxyz")["t_tests"][0]
    assert (row["t"], row["p"]) == pytest.approx(tuple(ttest_rel(first, second)))
    assert (row["images"], row["area_gain"]) == (4, pytest.approx(0.0425))


def test_the_counts_are_the_referees(shared, referee, here):
    case, theirs = public_cases(shared / "data" / "DRIVE", "test")[0], referee["DATASETS"]["drive"]()[0]
    scores = evaluator.evaluate(evaluator.Contest({}, Model({})), [evaluator.Entry(case, {})])
    expected = referee["count_centerlines"](referee["read_binary"](theirs.labels[1]), theirs)
    right, false, recalled, truth = scores[evaluator.OBSERVER].written[0, 0, :4, 0]
    assert {"right": right, "found": right + false, "recalled": recalled, "truth": truth} == expected


def test_leaving_one_out_is_training_on_the_others(folders, here):
    job, cases = papers.Job(settings_for(["lrv-trace", "ridge", "frangi"], scale=1)), own_cases(*folders)
    fold, others = papers.leave_one_out(job, cases)[1].model, papers.train_papers(job, cases[::2]).model
    assert fold.arrays.keys() == others.arrays.keys()
    for name in fold.arrays.keys() - {"papers-ridge/cut"}:  # whose counts come from each image's own fold
        np.testing.assert_allclose(fold.arrays[name], others.arrays[name], atol=1e-5)


def test_training_takes_no_more_memory_with_more_images(folders, here):
    def peak(repeats):
        tracemalloc.start()
        papers.train_papers(papers.Job([Settings(method="lrv", scale=1)]), own_cases(*folders) * repeats)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(8) < 1.1 * peak(1)


def test_a_model_of_the_papers_methods_alone_follows_its_labels(ray, folders, tmp_path):
    result = invoke(train, "--pair", *folders, "--only", "papers", "--out", tmp_path / "model.npz")
    assert result.exit_code == 0, result.output
    with (tmp_path / "model.npz").open("rb") as file:
        assert Model.read(file).groups() == ["papers"]
    assert (
        load_model(tmp_path / "model.npz").only("default").digest() == load_model().only("default").digest()
    )
    image = np.random.default_rng(9).normal(0, 3, (100, 100)) + render(
        (100, 100), [Vessel(arc((50, 50), 0, 250), 4)]
    )
    for method in ("lrv", "ridge", "matched-filter"):
        y = (
            raypipe.extract(np.uint8(image), method=method, model=tmp_path / "model.npz")
            .points["y"]
            .to_numpy()
        )
        assert len(y) > 60 and (np.abs(y - 50) < 2).mean() > 0.8


def test_methods_and_masks_are_scored_side_by_side(ray, folders, tmp_path):
    grey = tmp_path / "=grey" / "below"
    grey.mkdir(parents=True)
    for image in folders[0].iterdir():
        Image.fromarray(np.uint8((160.0 - np.asarray(Image.open(image))).clip(0) * 4)).save(
            grey / f"{image.name}.png"
        )
    out, masks = tmp_path / "out", ("--masks", folders[1], "--masks", grey.parent)
    methods = "--method", "verifier", "--method", "lrv", "--set", "tau=3"
    result = invoke(evaluate, "--pair", *folders, *methods, *masks, "--out", out)
    assert result.exit_code == 0, result.output
    summary = {row["method"]: row for row in read(out / "summary.csv") if row["vessels"] == "all"}
    assert list(summary) == ["verifier", "lrv", "masks-labels", "masks-=grey"]
    assert (summary["masks-labels"]["f1"], summary["masks-labels"]["area"]) == ("1", "")
    assert all(float(summary[name]["area"]) > 0.8 for name in ("verifier", "lrv", "masks-=grey"))
    assert (
        len(read(out / "images.csv")) == 4 * 3 * 3 and len(list(out.glob("pictures/*/eye?.png.png"))) == 4 * 3
    )
    assert {path.name for path in out.glob("*.png")} == {"precision_recall.png", "roc.png", "wu.png"}
    assert "is not empty" in invoke(evaluate, "--pair", *folders, "--out", out).output


@pytest.mark.parametrize("green", [(), ("--plain-green",)])
def test_leave_one_out_from_the_command_line(ray, folders, tmp_path, green):
    result = invoke(
        evaluate, "--pair", *folders, "--leave-one-out", *green, "--method", "lrv-trace", "--out", tmp_path
    )
    assert result.exit_code == 0, result.output
    assert float(read(tmp_path / "summary.csv")[0]["f1"]) > 0.9


@pytest.mark.parametrize("command", [(evaluate,), (train, "--only", "papers")])
def test_a_wrongly_sized_label_is_named_without_a_traceback(ray, folders, tmp_path, command):
    for image in folders[0].iterdir():
        Image.new("L", (100, 90)).save(tmp_path / image.name)
    result = invoke(*command, "--pair", folders[0], tmp_path, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert result.output.endswith(
        f"Error: the label {tmp_path}/eye0.png is 100×90, but its image is 100×100\n"
    )


def test_labels_that_mark_nothing_cannot_train(folders, tmp_path, here):
    Image.new("L", (100, 100)).save(tmp_path / "blank.png")
    for method in ("lrv", "ridge"):
        with pytest.raises(ValueError, match=f"the labels must mark some of what {method} finds"):
            papers.train_papers(
                papers.Job([Settings(method=method)]), [Case(folders[0] / "eye0.png", tmp_path / "blank.png")]
            )


@pytest.mark.parametrize(
    ("image", "label", "second"),
    [
        ("stare-images/im000{}.ppm.gz", "labels-vk/im000{}.vk.ppm.gz", "labels-ah/im000{}.ah.ppm.gz"),
        ("im000{}.ppm", "im000{}.vk.ppm", "im000{}.ah.ppm"),
        ("Image_0{}L.jpg", "Image_0{}L_1stHO.png", "Image_0{}L_2ndHO.png"),
        ("test/images/0{}_test.tif", "test/1st_manual/0{}_manual1.gif", "test/2nd_manual/0{}_manual2.gif"),
        ("images/0{}_test.tif", "1st_manual/0{}_manual1.gif", "2nd_manual/0{}_manual2.gif"),
    ],
)
def test_the_public_sets_are_known_as_they_unpack(tmp_path, image, label, second):
    expected = [tuple(tmp_path / name.format(number) for name in (image, label, second)) for number in (1, 2)]
    for path in sum(expected, ()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert [case[:3] for case in public_cases(tmp_path, "all")] == expected
    other = "ah" if "ah" in second else "2nd"
    assert [
        (case.image, case.second, case.label) for case in public_cases(tmp_path, "all", other)
    ] == expected


@pytest.mark.parametrize(
    ("name", "folder"), [("drive", "DRIVE"), ("stare", "STARE"), ("chase", "CHASE_DB1"), ("hrf", "HRF")]
)
def test_the_test_splits_are_the_referees(shared, referee, name, folder):
    cases = referee["DATASETS"][name]()
    assert public_cases((shared / "data" / folder).resolve(), "test") == [
        (case.image, *(*case.labels, None)[:2], case.mask, case.tolerance, case.tolerance / 2)
        for case in cases
    ]
