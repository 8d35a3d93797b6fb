import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.spatial import KDTree
from skimage.data import retina

import raypipe
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.actors.trace_network import Evidence, judge
from raypipe.models import FORMERLY_SHIPPED, load_model
from raypipe.training.command import train
from raypipe.training.datasets import Pair, load, own_pairs, public_pairs
from raypipe.training.tissue import dye
from raypipe.training.truth import Centerlines, centerlines_of, targets
from raypipe.training.views import View, coarsen, vary


def example(seed):
    random = np.random.default_rng(seed)
    vessels = [Vessel(arc(random.uniform(60, 140, 2), angle + 20 * seed, 400), 6) for angle in (0, 70)]
    image = render((200, 200), vessels)
    return np.rint(image + random.normal(0, 3, image.shape)).astype(np.uint8), image < 140, vessels


@pytest.fixture
def folders(tmp_path):
    images, labels = tmp_path / "images", tmp_path / "labels"
    images.mkdir(), labels.mkdir()
    for seed in (1, 2):
        image, mask, _ = example(seed)
        Image.fromarray(image).save(images / f"eye {seed}.png")
        Image.fromarray(mask).save(labels / f"eye {seed}_vessels.png")
    return images, labels


def invoke(*arguments):
    return CliRunner().invoke(train, [str(argument) for argument in arguments])


def test_a_trained_model_finds_new_vessels(torch, folders, tmp_path):
    result = invoke("--pair", *folders, "--out", tmp_path / "model.npz", "--effort", 0.008)
    assert result.exit_code == 0, result.output
    image, _, vessels = example(3)
    points = raypipe.extract(image, model=tmp_path / "model.npz").points
    xy, truth = (
        np.column_stack([points["x"], points["y"]]),
        np.concatenate([vessel.path for vessel in vessels]),
    )
    assert (KDTree(truth).query(xy)[0] < 2).mean() > 0.9
    assert (KDTree(xy).query(truth[((truth > 0) & (truth < 200)).all(axis=1)])[0] < 3).mean() > 0.85


def test_fine_tuning_is_seeded_and_stays_near_its_start(torch, folders, tmp_path):
    for name in "ab":
        assert (
            invoke("--pair", *folders, "--out", tmp_path / name, "--fine-tune", "--effort", 0.001).exit_code
            == 0
        )
    first, second, shipped = load_model(tmp_path / "a"), load_model(tmp_path / "b"), load_model()
    assert first.digest() == second.digest() != shipped.digest()
    assert (
        np.corrcoef(first.arrays["verifier/hidden"].ravel(), shipped.arrays["verifier/hidden"].ravel())[0, 1]
        > 0.99
    )


def test_fine_tuning_a_model_of_format_2_gives_it_the_review(torch, folders, tmp_path):
    result = invoke(
        "--pair", *folders, "--out", tmp_path / "a", "--model", FORMERLY_SHIPPED[1], "--effort", 0.001
    )
    assert result.exit_code == 0, result.output
    np.testing.assert_equal(load_model(tmp_path / "a").part("review"), load_model().part("review"))


def test_the_trained_network_is_the_one_that_runs(torch):
    from raypipe.training.fitting import Network, Piece, batch

    random, weights = np.random.default_rng(0), load_model().part("verifier")
    inputs = random.normal(1, 2, (40, len(weights["input"]))).astype(np.float32)
    neighbours = random.integers(-1, 40, (len(weights["hidden"]), 2, 40), np.int16)
    network = Network(inputs, len(neighbours), len(weights["input_bias"]))
    network.restore(weights)
    found = network(*batch([Piece(inputs, neighbours, inputs[:, :3])] * 2)[:2]).detach().numpy()[40:]
    evidence = Evidence(inputs[:, :32].copy(), inputs[:, 32:].copy(), neighbours.astype(np.int32) % 41)
    np.testing.assert_allclose(found, judge(weights, evidence), atol=1e-2, rtol=1e-3)
    np.testing.assert_allclose(found, judge(network.export(), evidence), atol=1e-2, rtol=1e-3)


def test_an_existing_model_is_not_overwritten(folders, tmp_path):
    (tmp_path / "mine").write_text("kept")
    result = invoke("--pair", *folders, "--out", tmp_path / "mine")
    assert (result.exit_code, (tmp_path / "mine").read_text()) == (2, "kept")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda label: label.unlink(), "eye 1.png has no label"),
        (lambda label: label.with_name("eye 3.png").touch(), "eye 3.png has no image"),
        (lambda label: label.with_name("eye 1_second.png").touch(), "eye 1.png has several labels"),
        (
            lambda label: Image.new("L", (50, 60)).save(label),
            "eye 1_vessels.png is 50×60, but its image is 200×200",
        ),
        (lambda label: Image.fromarray(~example(1)[1]).save(label), "eye 1_vessels.png is mostly bright"),
        (lambda label: Image.fromarray(retina()[::7, ::7][:200, :200, 1]).save(label), "like a photograph"),
        (lambda label: label.write_text("not a picture"), "eye 1_vessels.png"),
    ],
)
def test_a_bad_label_is_named(folders, spoil, message):
    spoil(folders[1] / "eye 1_vessels.png")
    with pytest.raises(ValueError, match=message):
        [load(pair) for pair in own_pairs(*folders)]


@pytest.mark.parametrize(
    "form", ["ones.png", "classes.png", "greys.png", "palette.gif", "red.png", "lossy.jpg"]
)
def test_labels_in_any_form_give_the_same_centerlines(folders, tmp_path, form):
    mask = example(1)[1].astype(np.uint8)
    {
        "ones.png": Image.fromarray(mask),
        "classes.png": Image.fromarray(mask * np.uint8([1, 2] * 100)),
        "greys.png": Image.fromarray(mask * np.uint8([127, 255] * 100)),
        "palette.gif": Image.fromarray(255 * mask).convert("P"),
        "red.png": Image.fromarray(mask[..., None] * np.uint8([200, 0, 0])),
        "lossy.jpg": Image.fromarray(255 * mask),
    }[form].save(tmp_path / form)
    clean = own_pairs(*folders)[0]
    np.testing.assert_array_equal(load(Pair(clean.image, tmp_path / form)).truth.xy, load(clean).truth.xy)


@pytest.mark.parametrize(
    ("name", "folder"), [("drive", "DRIVE"), ("stare", "STARE"), ("chase", "CHASE_DB1"), ("hrf", "HRF")]
)
def test_only_the_training_splits_are_read(shared, referee, name, folder):
    cases = referee["DATASETS"][f"{name}-training"]()
    assert public_pairs((shared / "data" / folder).resolve()) == [
        (case.image, case.labels[0]) for case in cases
    ]


def touched(folder, *names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).touch()
    return folder


def test_a_missing_file_does_not_shift_a_split(tmp_path):
    names = ["im0002", "im0003", "im0004"]
    touched(tmp_path / "images", *(f"{name}.ppm" for name in names))
    touched(tmp_path / "labels-vk", *(f"{name}.vk.ppm" for name in names))
    assert [pair.image.stem for pair in public_pairs(tmp_path)] == ["im0003"]


def test_a_label_belongs_to_the_longest_name_that_it_begins_with(tmp_path):
    images = touched(tmp_path / "images", "p7.jpg", "p7_2.jpg")
    pairs = own_pairs(images, touched(tmp_path / "labels", "p7_mask.png", "p7_2_mask.png"))
    assert [label.name for _, label in pairs] == ["p7_mask.png", "p7_2_mask.png"]


def test_the_other_eyes_label_is_not_taken_for_its_number(tmp_path):
    images = touched(tmp_path / "images", "12_left.jpg", "13_left.jpg")
    with pytest.raises(ValueError, match="12_left.jpg has no label"):
        own_pairs(images, touched(tmp_path / "labels", "12_right.png", "13_left.png"))
    with pytest.raises(ValueError, match="two folders"):
        own_pairs(images, images)


def test_targets_ask_for_the_labelled_centre_and_width():
    mask = np.zeros((40, 80), bool)
    mask[18:23] = True
    points = np.float32([[40, 19, 1, 0], [40, 19, -1, 0], [40, 19, 0, 1], [40, 12, 1, 0]])
    expected = [[1, 1, np.log(5)], [1, -1, np.log(5)], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(targets(points, centerlines_of(mask, 3)), expected, atol=0.03)


def test_a_fine_photograph_is_coarsened_with_its_labels_and_a_small_one_is_not():
    pixels, random = np.full((1000, 1500, 3), 200, np.uint8), np.random.default_rng(0)
    pixels[:, 1200:1210] = 100
    fine = View(pixels, Centerlines(np.array([[1204.5, 0]]), np.array([[0, 1.0]]), np.array([10.0])))
    for coarse, truth in (coarsen(fine, random) for _ in range(5)):
        assert 600 <= coarse.shape[1] <= 760
        assert 0.5 < coarse[:, :100].std() < 4.1
        shadow = (200 - coarse.mean(axis=(0, 2))) / 100
        shadow[shadow < 0.02] = 0
        assert shadow.sum() == pytest.approx(truth.widths[0], abs=0.05)
        assert np.average(np.arange(len(shadow)), weights=shadow) == pytest.approx(truth.xy[0, 0], abs=0.05)
    small = fine.shrunk(0.6)
    assert coarsen(small, random) is small


def test_dye_makes_a_labelled_vessel_bright_or_dark_at_its_own_place_and_width():
    xy = np.column_stack([np.full(600, 40.5), np.arange(600)])
    truth = Centerlines(xy, np.tile([0, 1.0], (600, 1)), np.full(600, 8.0))
    pixels, random, gains = np.full((600, 100, 3), (200, 100, 30), np.float32), np.random.default_rng(0), []
    for _ in range(20):
        dyed = dye(pixels, truth, random)
        assert not np.ptp(dyed, axis=2).any()
        profile = dyed[300, :, 0] / dyed[300, 0, 0] - 1
        assert np.flatnonzero(profile / profile[40] > 0.5).tolist() == list(range(37, 45))
        gains.append(1 + profile[40])
    assert min(gains) < 0.5 and max(gains) > 4


def test_dye_never_hides_the_vessels_of_an_angiogram():
    xy = np.column_stack([np.full(600, 40.5), np.arange(600)])
    truth = Centerlines(xy, np.tile([0, 1.0], (600, 1)), np.full(600, 8.0))
    pixels, random = np.full((600, 100, 3), 60, np.float32), np.random.default_rng(0)
    pixels[:, 37:45] = 150
    for _ in range(20):
        profile = dye(pixels, truth, random)[300, :, 0]
        assert profile[40] > 2.5 * profile[0]


def test_labels_move_with_their_views(folders, monkeypatch):
    monkeypatch.setattr("raypipe.training.views._SHINES", ())  # which make a vessel's centre bright
    monkeypatch.setattr("raypipe.training.views._DYED_SHARE", 0)
    original = load(own_pairs(*folders)[0])
    for seed in range(20):
        view, _ = vary(original, np.random.default_rng(seed))
        image = cv2.blur(np.atleast_3d(view.pixels)[..., 0].astype(np.float32), (3, 3))
        normals = view.truth.tangents[:, ::-1] * (-1, 1)
        centre, left, right = (
            cv2.remap(
                image,
                np.float32(view.truth.xy + away * normals)[None],
                None,
                cv2.INTER_LINEAR,
                borderValue=np.nan,
            )
            for away in (0, -3, 3)
        )
        seen = np.isfinite(centre + left + right)
        assert (centre < np.minimum(left, right))[seen].mean() > 0.7
