"""`beamctr serve` under load: python -m benchmarks.serving RUN ARCHIVE

RUN is trained on Criteo's columns, and the requests are rows of ARCHIVE. The clients share the
machine with the server, and each sends its next request when it has the last one's answer.
"""

import asyncio
import contextlib
import itertools
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import uvloop

PAIRS, SECONDS, CLIENTS = 3, 5, 32
NAMES = [*(f"I{at}" for at in range(1, 14)), *(f"C{at}" for at in range(1, 27))]
CONTEXT = NAMES[:7] + NAMES[13:26]


def rows_of(archive: str, count: int) -> list[dict[str, Any]]:
    with tarfile.open(archive) as members:
        lines = list(itertools.islice(members.extractfile("train.txt") or (), count))
    cells = (zip(NAMES, line.decode().rstrip("\n").split("\t")[1:], strict=True) for line in lines)
    return [{n: float(c or "nan") if n[0] == "I" else c for n, c in row} for row in cells]


@contextlib.contextmanager
def server(*arguments: object) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield int(re.findall(r":(\d+)/", process.stdout.readline())[0]), process
    finally:
        process.kill()


def load(port: int, verb: str, bodies: list[Any], clients: int, seconds: float) -> Any:
    """Each request's seconds, its status, and the version that answered it."""
    head = f"POST /v1/models/model:{verb} HTTP/1.1\r\nHost: localhost"
    head += "\r\nContent-Type: application/json"
    texts = map(json.dumps, bodies)
    requests = itertools.cycle(
        [f"{head}\r\nContent-Length: {len(t)}\r\n\r\n{t}".encode() for t in texts]
    )
    found, end = [], time.perf_counter() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < end:
            writer.write(next(requests))
            answer = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
            version = re.findall(rb"model-version: (\d+)", answer) or [0]
            found.append((time.perf_counter() - started, int(answer[9:12]), int(version[0])))
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    uvloop.run(together())
    return np.transpose(found)


def rate(port: int, bodies: list[Any]) -> float:
    load(port, "predict", bodies, CLIENTS, 1)
    _, statuses, _ = load(port, "predict", bodies, CLIENTS, SECONDS)
    assert (statuses == 200).all()
    return len(statuses) / SECONDS


def main(run: str, archive: str) -> None:
    rows, export = rows_of(archive, 5000), Path(run, "export/1")
    singles = [{"instances": [row]} for row in rows]
    rankings = [
        {
            "context": {name: rows[at][name] for name in CONTEXT},
            "candidates": {
                n: [r[n] for r in rows[at : at + 100]] for n in NAMES if n not in CONTEXT
            },
        }
        for at in range(0, len(rows), 100)
    ]
    with tempfile.TemporaryDirectory() as folder:
        versions = Path(folder, "versions")
        shutil.copytree(export, versions / "1")
        with server("beamctr", "serve", "--run", versions, "--port", 0) as (port, process):
            load(port, "rank", rankings, 1, 1)
            seconds, statuses, _ = load(port, "rank", rankings, 1, SECONDS)
            assert (statuses == 200).all()
            median, tail = np.percentile(1000 * seconds, [50, 99])
            print(f"| Ranks 100 rows, median; 99th percentile | {median:.1f} ms; {tail:.1f} ms |")
            with server("benchmarks.peer_serve", export) as (peer_port, _):
                pairs = [(rate(peer_port, singles), rate(port, singles)) for _ in range(PAIRS)]
            theirs, ours = sorted(pairs, key=lambda pair: pair[1] / pair[0])[PAIRS // 2]
            print(f"| Plain FastAPI, {CLIENTS} clients of one row | {theirs:,.0f} requests/s |")
            print(f"| `beamctr serve`, the same | {ours:,.0f} requests/s: {ours / theirs:.1f}x |")

            parts, memory = [], []
            for version in range(1, 5):
                if version > 1:
                    shutil.copytree(export, Path(folder, "next")).rename(versions / str(version))
                parts.append(load(port, "predict", singles, CLIENTS, 15))
                memory.append(f"{process.memory_info().rss / 1e9:.2f}")
            seconds, statuses, answered_by = np.hstack(parts)
            print(
                f"| A minute of that, over {len(set(answered_by))} versions | "
                f"{(statuses != 200).sum()} of {len(statuses):,} fail, and the slowest takes "
                f"{seconds.max():.2f} s; {', '.join(memory)} GB |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
