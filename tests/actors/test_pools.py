import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.data import retina

from raypipe.models import SCREENED
from raypipe.schemas.tables import JUNCTIONS, POINTS, SEGMENTS

RETINA = retina()[::2, ::2]
TABLES = {"points": POINTS, "segments": SEGMENTS, "junctions": JUNCTIONS}
side = st.one_of(st.integers(1, 20), st.integers(1, 400))


@settings(max_examples=60)
@given(side, side, st.sampled_from(["retina", "noise", "flat", "stripes"]), st.booleans(), st.booleans())
def test_any_image_gives_whole_and_finite_tables(run, rows, columns, content, grey, deep):
    shape = rows, columns, 3
    image = {
        "retina": RETINA[200 : 200 + rows, 100 : 100 + columns],
        "noise": np.random.default_rng(rows).integers(0, 256, shape, np.uint8),
        "flat": np.full(shape, columns % 2 * 255, np.uint8),
        "stripes": (np.indices(shape)[rows % 2] // 3 % 2 * 255).astype(np.uint8),
    }[content]
    image = image[..., 1] if grey else image
    records = run(image.astype(np.uint16) * 257 if deep else image)
    for name, schema in TABLES.items():
        assert records[name].schema == schema
    points = {name: records["points"][name].to_numpy() for name in POINTS.names}
    assert all(np.isfinite(values).all() for values in points.values())
    assert ((points["x"] >= 0) & (points["x"] < columns) & (points["y"] >= 0) & (points["y"] < rows)).all()
    assert ((points["score"] > 0) & (points["score"] <= 1) & (points["width"] > 0)).all()
    assert np.unique(points["segment"]).tolist() == records["segments"]["segment"].to_pylist()
    assert 0 <= records["summary"]["quality"][0].as_py() <= 1


def test_a_model_of_format_1_finds_what_it_always_did_with_any_tile_size(run):
    usual, tiled = (run(RETINA, model=SCREENED, tile_size=size) for size in (128, 45))
    assert all(usual[name].equals(tiled[name]) for name in TABLES)
    found = [len(usual["points"]), len(usual["junctions"]), usual["summary"]["vessel_length"][0].as_py()]
    np.testing.assert_allclose(found, [8660, 219, 16386], rtol=0.01)


def test_no_kernel_reads_or_writes_out_of_bounds(pass_within_bounds):
    pass_within_bounds(f"{__file__}::test_any_image_gives_whole_and_finite_tables")


def test_a_higher_threshold_and_sparser_seeds_keep_less(run):
    usual, strict, sparse = (
        len(run(RETINA, **change)["points"]) for change in ({}, {"threshold": 0.95}, {"seed_spacing": 200})
    )
    assert 0 < strict < 0.9 * usual
    assert 0 < sparse < 0.9 * usual
