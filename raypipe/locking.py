"""One writer at a time for a results folder. The lock of a killed run needs no clearing."""

import json
import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from raypipe import storage
from raypipe.errors import RunError

LEASE_S = 120  # longer than an outage that the holder would outlast
RENEW_S = 10

log = logging.getLogger("raypipe")


@contextmanager
def exclusive(work_folder: str) -> Iterator[Callable[[], None]]:
    """Hold the folder. Call the function given before writing: it raises if the hold has been lost."""
    busy = RunError(f"another run is writing to {work_folder.rpartition('/')[0]}")
    if storage.is_remote(work_folder):
        with _lease(f"{work_folder}/claims", busy) as confirm:
            yield confirm
        return
    lock = FileLock(f"{work_folder}/lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _lease(claims: str, busy: RunError) -> Iterator[Callable[[], None]]:
    """Object storage has no locks. Each run writes a claim, then looks for others': two cannot both miss."""
    own = f"{uuid.uuid4().hex}.json"
    process = psutil.Process()
    claim = json.dumps({"host": socket.gethostname(), "pid": process.pid, "started": process.create_time()})
    released, lost = threading.Event(), threading.Event()

    def renew() -> None:
        storage.write(f"{claims}/{own}", lambda file: file.write(claim.encode()))

    def confirm() -> None:
        if lost.is_set() or not storage.exists(f"{claims}/{own}"):
            lost.set()
            raise busy

    def keep() -> None:
        while not (released.wait(RENEW_S) or lost.is_set()):
            with suppress(RunError, OSError):  # the writer meets the same error, and reports it
                confirm()
                renew()

    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        _outlast_others(claims, own, busy)
        yield confirm
    finally:
        released.set()
        keeper.join()
        storage.delete(f"{claims}/{own}")


def _outlast_others(claims: str, own: str, busy: RunError) -> None:
    """A run on another machine may have been lost with it. If its claim is not renewed, it lapses."""
    first_seen: dict[str, int] = {}
    while True:
        listing = storage.list_files(claims)
        if own not in listing:
            raise busy
        now_ns = listing.pop(own).modified_ns  # the server's clock, which all runs share
        standing = {}
        for name, status in listing.items():
            lives = now_ns - status.modified_ns < LEASE_S * 1e9 and _lives(f"{claims}/{name}")
            if lives is False:
                storage.delete(f"{claims}/{name}")
            elif lives or first_seen.get(name, status.modified_ns) != status.modified_ns:
                raise busy
            else:
                standing[name] = status.modified_ns
        if not standing:
            return
        if not first_seen:
            log.warning(
                f"A run on another machine holds the results. Waiting up to {LEASE_S} s to see if it lives."
            )
        first_seen |= standing
        time.sleep(RENEW_S / 5)


def _lives(location: str) -> bool | None:
    """Whether a claim's process does. None if it is on another machine."""
    try:
        claim = json.loads(storage.read(location))
        if claim["host"] != socket.gethostname():
            return None
        process = psutil.Process(claim["pid"])
        return abs(process.create_time() - claim["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except FileNotFoundError, psutil.NoSuchProcess:
        return False
