"""Keeps two jobs from writing one output. A lock ends with its process, however that ends."""

import contextlib
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock

from schemas.errors import UserError
from schemas.files import storage

LEASE_SECONDS = 60.0


@contextlib.contextmanager
def locked(path: str, output: str) -> Iterator[None]:
    """Holds the lock file at `path`, or says that another job is writing `output`."""
    busy = UserError(f"another job is writing {output}; wait for it, or choose another --output")
    with (_lease if storage.scheme(path) else _file_lock)(path, output, busy):
        yield


@contextlib.contextmanager
def _file_lock(path: str, output: str, busy: UserError) -> Iterator[None]:
    lock = filelock.FileLock(path, timeout=0)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise busy from None
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(path: str, output: str, busy: UserError) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps renewing a dated claim."""
    holder, released = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        storage.write(path, json.dumps({"holder": holder, "until": time.time() + LEASE_SECONDS}))

    def keep_renewing() -> None:
        while not released.wait(LEASE_SECONDS / 4):
            renew()

    if storage.is_file(path) and json.loads(storage.read(path))["until"] > time.time():
        raise UserError(f"{busy} (a killed job's claim lapses in {LEASE_SECONDS:.0f} s)")
    renew()
    time.sleep(LEASE_SECONDS / 120)  # Of two jobs that start together, the later claim stands.
    if json.loads(storage.read(path))["holder"] != holder:
        raise busy
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        storage.remove(path)
