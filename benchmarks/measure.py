"""Runs a whole command, and measures its time and the peak memory of all its processes."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    scratch_gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def measure(
    *arguments: object, python: str = sys.executable, scratch: Path | None = None
) -> Measured:
    """Runs Python with the arguments. `scratch` is a prepared folder whose scratch is sized."""
    memory = disk = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = sized = time.perf_counter()
        process = psutil.Popen([python, *map(str, arguments)], stdout=output, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):  # Processes and files come and go.
                family = [process, *process.children(recursive=True)]
                memory = max(memory, sum(one.memory_info().rss for one in family))
                if scratch and time.perf_counter() > sized + 3:
                    files, sized = scratch.glob(".beamctr/work/*/scratch/*/*"), time.perf_counter()
                    disk = max(disk, sum(file.stat().st_size for file in files))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{arguments} failed:\n{errors.read()[-3000:]}")
        return Measured(seconds, memory / 1e9, disk / 1e9, output.read())
