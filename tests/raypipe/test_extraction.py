import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage.data import retina

import raypipe

RGB = retina()[::4, ::4]


def test_a_file_and_every_form_of_its_array_give_one_result(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "eye.png")
    expected = raypipe.extract(RGB)
    assert len(expected.points) > 500
    for image in (
        tmp_path / "eye.png",
        str(tmp_path / "eye.png"),
        RGB / 255,
        Image.fromarray(RGB).convert("RGBA"),
    ):
        assert raypipe.extract(image) == expected
    assert expected.to_networkx().number_of_edges() == len(expected.segments)


def test_settings_are_keywords():
    assert len(raypipe.extract(RGB, threshold=0.95).points) < len(raypipe.extract(RGB).points)
    with pytest.raises(ValueError, match="threshold"):
        raypipe.extract(RGB, threshold=95)
    with pytest.raises(TypeError, match="treshold"):
        raypipe.extract(RGB, treshold=0.5)


def test_bad_input_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        raypipe.extract(tmp_path / "none.png")
    with pytest.raises(raypipe.ImageError, match="channels"):
        raypipe.extract(np.zeros((3, 50, 50)))


def test_extract_never_imports_ray():
    code = "import raypipe, sys; raypipe.extract([[1, 2], [3, 4]]); print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "False\n"
