"""A process that outlives an embedded Ray's driver, however that ends, and clears up after it.

Left alone after `kill -9`, Ray's agents stay for a minute, and its folder for good. This file is run as a
script, with that folder as its argument.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def sweep(folder: str) -> None:
    """Ray's processes work in its folder, and either have its title or were given the folder in an option."""
    for _ in range(2):  # one may have been starting another
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == os.path.realpath(folder) and any(
                    word.startswith("ray::") or f"={folder}" in word for word in process.cmdline()
                ):
                    process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.readline()  # returns when the driver says so, or dies
    sweep(sys.argv[1])
