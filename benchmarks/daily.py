"""A model that is updated day by day, beside one that is trained on all the days at once.

python -m benchmarks.daily criteo PATH    # a Criteo archive's first rows, as six small days
python -m benchmarks.daily drift          # four synthetic days of 1M rows, with drifting tokens
python -m benchmarks.daily turnover       # a store's size and pace over 30 synthetic days
"""

import itertools
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import beamctr
from pipeline.synthetic.archive import write_archive
from schemas.files import storage
from schemas.format.manifest import Manifest

DAY = 86_400


def criteo(work: Path, archive: str) -> None:
    """The rows from 105,000 to 121,000 chose a warm start's defaults, so they do not test it."""
    with tarfile.open(archive) as members:
        lines = list(itertools.islice(members.extractfile("train.txt") or (), 140_000))
    spans = [*itertools.pairwise([0, *range(30_000, 105_001, 15_000)]), (121_000, len(lines))]
    for day, (start, end) in enumerate(spans):
        (work / f"day{day}.txt").write_bytes(b"".join(lines[start:end]))
    *days, later = sorted(work.iterdir())
    against_retraining(work, days, later)


def drift(work: Path) -> None:
    """Each day replaces another 5% of the tokens. The test rows are more of the last day's."""
    days = [work / f"day{day}.tar.gz" for day in range(4)]
    for day, path in enumerate(days):
        write_archive(str(path), 1_000_000, seed=day, drift=0.05 * day)
    write_archive(str(work / "later.tar.gz"), 300_000, seed=9, drift=0.15)
    against_retraining(work, days, work / "later.tar.gz", epochs=1)


def against_retraining(work: Path, days: list[Path], later: Path, **first: Any) -> None:
    """`first` are settings for the store's first day."""
    for day, log in enumerate(days):
        data, run = work / f"data{day}", work / f"run{day}"
        beamctr.prepare(log, data, extend=work / f"data{day - 1}" if day else None, split="none")
        beamctr.train(data, run, warm_start=work / f"run{day - 1}" if day else None)
        if not (done := beamctr.update(log, work / "store", schema="criteo", **first)).version:
            print(f"Day {day}: {done.refusals[0].reason}")
    beamctr.fit(days, schema="criteo", output=work / "all", split="none")
    runs = {
        "Retraining on everything": work / "all",
        "The first day's model": work / "run0",
        "`--extend` and `--warm_start`": run,
        "`update`": work / "store",
    }
    found = beamctr.compare(list(runs.values()), later).set_index(["run", "metric"])["value"]
    print("| | AUC | Log loss |\n|---|---|---|")
    for title, run in runs.items():
        print(f"| {title} | {found[str(run), 'auc']:.4f} | {found[str(run), 'logloss']:.4f} |")


def turnover(work: Path) -> None:
    """Days of 30,000 rows, each of which replaces another 3% of the tokens."""
    store = work / "store"
    print("| Day | Table rows | Store, MB | Seconds |\n|---|---|---|---|")
    for day in range(1, 31):
        write_archive(str(log := work / f"day{day}.tar.gz"), 30_000, seed=day, drift=0.03 * day)
        os.utime(log, (0, DAY * day))
        started = time.perf_counter()
        done = beamctr.update(log, store, schema="criteo", forget_after="5d")
        seconds = time.perf_counter() - started
        if not done.version:
            print(f"Day {day}: {done.refusals[0].reason}")
        elif day == 2 or day % 5 == 0:
            sizes = {storage.identity(file.path): file.size for file in storage.walk(str(store))}
            rows = Manifest.load(store / f"data/{done.version}").table_rows
            print(
                f"| {day} | {rows:,} | {sum(sizes.values()) / 1e6:.0f} | {seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        name, *arguments = sys.argv[1:]
        globals()[name](Path(folder), *arguments)
