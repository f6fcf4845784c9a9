"""Keeps two jobs from writing one output. A lock ends with its process, however that ends."""

import contextlib
import json
import os
import posixpath
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import filelock

from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.terminal.progress import log

LEASE_SECONDS = 30.0
RENEWALS = 10  # Within the time of one lease.


@contextlib.contextmanager
def locked(path: str, output: str) -> Iterator[None]:
    """Holds the lock file at `path`, or says that another job is writing `output`."""
    busy = UserError(f"another job is writing {output}; wait for it, or choose another --output")
    with (_leased if storage.scheme(path) else _file_lock)(path, output, busy):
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
def _leased(path: str, output: str, busy: UserError) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps renewing a dated claim."""
    lease, released = _Lease(path, output), threading.Event()
    if not lease.acquire():
        raise busy

    def keep_renewing() -> None:
        while not released.wait(LEASE_SECONDS / RENEWALS):
            with contextlib.suppress(StorageError):  # The job's own next write reports it.
                lease.renew()

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    guarded = dict.fromkeys([output, posixpath.dirname(path)], lease.check)
    storage.lock_checks.update(guarded)
    try:
        yield
    finally:
        released.set()
        renewer.join()
        try:
            with contextlib.suppress(StorageError):  # It is another's by now, or will lapse.
                lease.renew()
                storage.remove(path)
        finally:
            for name in guarded:
                storage.lock_checks.pop(name, None)


class _Lease:
    """A claim that is only ever written on the condition that nobody else has changed it."""

    def __init__(self, path: str, output: str) -> None:
        self._path, self._output, self._holder = path, output, uuid.uuid4().hex
        self._stamp, self._renewed, self._lost = "", 0.0, False
        self._renewing = threading.Lock()

    def acquire(self) -> bool:
        """Takes the claim if it is free, or if its holder does not renew it before it lapses."""
        if file := storage.find(self._path):
            self._stamp, left = file.stamp, self._claim(file).get("until", 0) - time.time()
            if left > 0:
                log.info(
                    "Checking, for up to %.0f s, that no job is writing %s", left, self._output
                )
            # The holder's clock may be wrong, so the wait has a limit and a floor.
            wait = min(LEASE_SECONDS, max(left, 2 * LEASE_SECONDS / RENEWALS))
            deadline = time.monotonic() + wait
            while file and time.monotonic() < deadline:
                time.sleep(LEASE_SECONDS / RENEWALS / 4)
                if (file := storage.find(self._path)) and file.stamp != self._stamp:
                    return False
            self._stamp = self._stamp if file else ""
        return self._write()

    def renew(self) -> None:
        with self._renewing:
            self._lost = self._lost or not self._write()
        self._raise_if_lost()

    def check(self) -> None:
        """Raises if the claim is lost. A job that has been paused or cut off asks the store."""
        if time.time() - self._renewed > LEASE_SECONDS / 2:
            self.renew()
        self._raise_if_lost()

    def _raise_if_lost(self) -> None:
        if self._lost:
            raise StorageError(f"another job has taken over {self._output}, so this one stops")

    def _write(self) -> bool:
        now = time.time()
        claim = json.dumps({"holder": self._holder, "until": now + LEASE_SECONDS}).encode()
        try:
            self._stamp = storage.replace(self._path, self._stamp, claim)
        except storage.ChangedError:
            # If the answer to our write was lost, the retry has run into that very write.
            file = storage.find(self._path)
            if not file or self._claim(file).get("holder") != self._holder:
                return False
            self._stamp = file.stamp
        self._renewed = now
        return True

    def _claim(self, file: storage.File) -> dict[str, Any]:
        with contextlib.suppress(ValueError, storage.ChangedError):
            return json.loads(storage.read(file))
        return {}
