"""Writes synthetic rows in the layout of Criteo's archive."""

import os
import shutil
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from isal import igzip

from pipeline.synthetic.clicks import SHAPE, bias_for, draw, sigmoid
from schemas.files import storage

BLOCK_ROWS = 100_000
README = b"Synthetic rows from beamctr, in the layout of Criteo's Display Advertising Challenge.\n"


def write_archive(
    path: str, rows: int, seed: int = 0, click_rate: float = 0.2562, drift: float = 0.0
) -> None:
    """Writes a tar.gz of readme.txt, an unlabelled test.txt and `rows` rows of train.txt.

    `drift` is the share of tokens that are replaced by new ones with new effects.
    """
    bias = bias_for(click_rate, drift)
    sizes = {"test.txt": round(rows * SHAPE["unlabelled_share"]), "train.txt": rows}

    def block(task: tuple[bool, int, int]) -> tuple[int, bytes]:
        labelled, index, count = task
        random = np.random.default_rng([seed, labelled, index])
        columns, logits = draw(random, count, drift)
        clicks = random.random(count) < sigmoid(logits + bias)
        text = _to_text([pa.array(clicks.view(np.int8))] * labelled + columns)
        return len(text), _compress(text)

    with storage.writing(path) as draft, open(draft, "wb") as archive:
        _add_member(archive, "readme.txt", len(README), None)
        for name, count in sizes.items():
            tasks = [
                (name == "train.txt", index, min(BLOCK_ROWS, count - start))
                for index, start in enumerate(range(0, count, BLOCK_ROWS))
            ]
            # A tar header states its member's size, so the compressed body waits in a file.
            with (
                tempfile.TemporaryFile(dir=os.path.dirname(draft)) as body,
                ThreadPoolExecutor(os.cpu_count()) as pool,
            ):
                size = 0
                for length, compressed in pool.map(block, tasks):
                    size += length
                    body.write(compressed)
                _add_member(archive, name, size, body)
        archive.write(_compress(bytes(2 * tarfile.BLOCKSIZE)))


def _add_member(archive: IO[bytes], name: str, size: int, body: IO[bytes] | None) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    archive.write(_compress(member.tobuf(tarfile.PAX_FORMAT) + (b"" if body else README)))
    if body:
        body.seek(0)
        shutil.copyfileobj(body, archive, 8 << 20)
    archive.write(_compress(bytes(-size % tarfile.BLOCKSIZE)))


def _compress(data: Any) -> bytes:
    return bytes(igzip.compress(data, compresslevel=2, mtime=0))


def _to_text(columns: list[pa.Array]) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns, [str(i) for i in range(len(columns))]), sink, options)
    return sink.getvalue()
