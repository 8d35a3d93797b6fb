import os
import subprocess
import sys
from pathlib import Path

import raypipe.actors

PAINT = """
import os, pathlib, numpy as np
from raypipe.actors.painting import paint_vessels
print(paint_vessels((9, 9), np.zeros(2, int), *np.array([[1.0, 7], [4, 4], [1, 1]])).sum() // 255)
print(len(list(pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbc"))))
"""


def test_with_no_writable_cache_kernels_go_to_a_temporary_folder(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "TMPDIR": str(tmp_path / "tmp"),
    }
    printed = subprocess.check_output([sys.executable, "-c", PAINT], env=environment, cwd=tmp_path, text=True)
    assert printed.split() == ["7", "1"]
    assert not list((tmp_path / "tmp").iterdir())
    assert not list(Path(raypipe.actors.__file__).parent.rglob("*.nbc"))
