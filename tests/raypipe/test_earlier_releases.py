import json

import pyarrow.parquet as pq
import pytest

from raypipe import cli
from raypipe.models import FORMERLY_SHIPPED, SCREENED, SHIPPED, load_model
from tests.raypipe import toy


def test_a_folder_of_the_first_release_goes_on_with_the_model_that_began_it(tmp_path, run, found):
    out, options = tmp_path / "out", {"pools": toy.POOLS}
    run(toy.save(tmp_path / "in/1.png", 1), model=SCREENED)
    manifest = json.loads((out / "raypipe.json").read_text())
    settings = {"scale": None, "polarity": "auto", "threshold": None, "seed_spacing": 4, "tile_size": 128}
    (out / "raypipe.json").write_text(json.dumps(manifest | {"settings": settings}))
    (part,) = (out / "images").iterdir()
    pq.write_table(pq.read_table(part).drop_columns("has_measurements"), part)

    toy.save(tmp_path / "in/2.png", 2)
    assert cli._run([str(tmp_path / "in")], str(out), **options) == 0
    assert found() == {"in/1.png": 1, "in/2.png": 2}
    assert json.loads((out / "raypipe.json").read_text())["model_sha256"] == manifest["model_sha256"]

    assert cli._run([str(tmp_path / "in")], str(tmp_path / "new"), **options) == 0
    assert json.loads((tmp_path / "new/raypipe.json").read_text())["model_sha256"] != manifest["model_sha256"]


@pytest.mark.parametrize("model", [None, SHIPPED.with_name("papers-model.npz")])
@pytest.mark.parametrize(
    ("release", "digest"),
    [(1, "f621a25723b556ea"), (2, "e9838847e5eefc86"), (3, "226735b6b8ff1d88"), (4, "99ce0deaa9c64601")],
)
def test_a_folder_of_a_later_model_goes_on_with_it_beside_any_papers_arrays(
    tmp_path, run, found, model, release, digest
):
    out = tmp_path / "out"
    run(toy.save(tmp_path / "in/1.png", 1), model=FORMERLY_SHIPPED[release])
    toy.save(tmp_path / "in/2.png", 2)
    assert cli._run([str(tmp_path / "in")], str(out), model=model, pools=toy.POOLS) == 0
    assert found() == {"in/1.png": 1, "in/2.png": 2}
    assert json.loads((out / "raypipe.json").read_text())["model_sha256"].startswith(digest)
    assert not load_model(model).only("default").digest().startswith(digest)
