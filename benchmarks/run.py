"""Runs beamctr and its peers side by side, and prints the tables of docs/performance.md."""

import argparse
import itertools
import json
import shutil
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from beamctr.__main__ import COMMANDS
from benchmarks import logs
from benchmarks.measure import Measured, measure
from schemas.format.run import Run

FULL = 45_840_617
Rows = Iterator[tuple[str, str]]


class Bench:
    """Generated inputs are kept in `folder` between runs. Everything timed is made afresh."""

    def __init__(self, folder: Path, peers: str, pairs: int) -> None:
        self.folder, self.peers, self.pairs = folder, peers, pairs
        folder.mkdir(parents=True, exist_ok=True)

    def archive(self, rows: int) -> Path:
        path = self.folder / f"{rows}.tar.gz"
        if not path.exists():
            measure("-m", "pipeline.sample", "--rows", rows, "--seed", 1, "--output", path)
        return path

    def text(self, rows: int) -> Path:
        if not (self.folder / f"text{rows}").exists():
            with tarfile.open(self.archive(rows)) as archive:
                archive.extract("train.txt", self.folder / f"text{rows}", filter="data")
        return self.folder / f"text{rows}/train.txt"

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def prepare(self, source: Path, name: str = "data", *flags: object) -> Measured:
        output = self.fresh(name)
        return measure(
            "-m", "pipeline.run", "--input", source, "--output", output, *flags, scratch=output
        )

    def train(self, data: str, *flags: object) -> tuple[Measured, Run]:
        output = self.fresh("run")
        whole = measure(
            "-m", "trainer.run", "--data", self.folder / data, "--output", output, *flags
        )
        return whole, Run.load(str(output))

    def peer_training(self, name: str, log: Path, python: str) -> dict[str, float]:
        done = measure("-m", "benchmarks.peer_train", name, log, python=python)
        return json.loads(done.output.splitlines()[-1])

    def inside(self, *arguments: object) -> Rows:
        for line in measure("-m", "benchmarks.inside", *arguments).output.splitlines():
            title, result = line.strip("| ").split(" | ")
            yield title, result


def beside_peer(bench: Bench, title: str, peer: str, source: Path) -> Rows:
    """The pair whose ratio is the median."""

    def pair() -> tuple[Measured, Measured]:
        bench.fresh("data")
        arguments = "benchmarks.peer_prepare", peer.lower(), source, bench.fresh("peer")
        theirs = measure("-m", *arguments, python=bench.peers)
        bench.fresh("peer")
        return theirs, bench.prepare(source)

    pairs = [pair() for _ in range(bench.pairs)]
    theirs, ours = sorted(pairs, key=lambda one: one[0].seconds / one[1].seconds)[len(pairs) // 2]
    yield title, f"{ours}; {peer} {theirs}: {theirs.seconds / ours.seconds:.2f}x as fast"


def preparing(bench: Bench) -> Rows:
    for peer in "Polars", "DuckDB":
        yield from beside_peer(bench, "4M rows, plain", peer, bench.text(4_000_000))
    yield from beside_peer(bench, "The full archive", "Polars", bench.archive(FULL))
    yield from beside_peer(bench, "The full plain file", "Polars", bench.text(FULL))


def full_size(bench: Bench) -> Rows:
    ours, data = bench.prepare(bench.archive(FULL)), bench.folder / "data"
    size = sum(shard.stat().st_size for shard in data.glob("*/*.tfrecord")) / FULL
    yield (
        "Prepares the archive",
        f"{ours}, {ours.scratch_gigabytes:.1f} GB of scratch; {size:.0f} bytes a row",
    )
    whole, run = bench.train("data")
    yield "Trains, evaluates and exports DeepFM", f"{whole}, {run.rows_per_second:,.0f} rows/s"
    yield "From the archive to the export", f"{(ours.seconds + whole.seconds) / 60:.1f} min"
    evaluating = measure("-m", "trainer.evaluate", "--run", bench.folder / "run", "--data", data)
    yield "Evaluates 4.6M rows", str(evaluating)


def growth(bench: Bench) -> Rows:
    one, four = (bench.prepare(bench.archive(rows)) for rows in (1_000_000, 4_000_000))
    yield "Prepares 1M rows; 4M rows", f"{one}; {four}"
    whole, run = bench.train("data")
    yield "Trains on the 4M", f"{whole}, {run.rows_per_second:,.0f} rows/s"
    flags = "--run", bench.folder / "run", "--output", bench.folder / "scores.csv", "--overwrite"
    few, many = (
        measure("-m", "pipeline.score", "--input", bench.text(rows), *flags)
        for rows in (1_000_000, 4_000_000)
    )
    rate = f"{3e6 / (many.seconds - few.seconds):,.0f} rows/s, start-up aside"
    yield "Scores 1M rows; 4M rows", f"{few}; {many}: {rate}"
    yield from bench.inside(bench.folder / "data")
    yield from bench.inside(bench.folder / "data", bench.folder / "run", bench.archive(1_000_000))


def textbook(bench: Bench) -> Rows:
    peer = [
        measure("-m", "benchmarks.peer_prepare", "tft", bench.text(rows), bench.fresh("peer"))
        for rows in (10_000, 310_000)
    ]
    ours = [bench.prepare(bench.archive(rows)) for rows in (1_000_000, 4_000_000)]
    theirs, rate = (
        3e5 / (peer[1].seconds - peer[0].seconds),
        3e6 / (ours[1].seconds - ours[0].seconds),
    )
    yield "Textbook tf.Transform, start-up aside", f"{theirs:,.0f} rows/s"
    yield "beamctr, start-up aside", f"{rate:,.0f} rows/s: {rate / theirs:.0f}x"


def training(bench: Bench) -> Rows:
    peer = bench.peer_training("fuxictr", bench.archive(2_000_000), bench.peers)
    yield (
        "FuxiCTR on 2M rows",
        f"AUC {peer['auc']:.4f} in {peer['seconds']:.0f} s, {peer['rate']:,.0f} rows/s",
    )
    bench.prepare(bench.archive(2_000_000))
    _, run = bench.train("data")
    auc, share = run.test and run.test["auc"], run.train_seconds / peer["seconds"]
    yield (
        "Default DeepFM on them",
        f"AUC {auc:.4f} in {run.train_seconds:.1f} s: {share:.3f} of the time",
    )
    _, run = bench.train("data", "--batch_size", 4096, "--set", "hidden=400,400,400", "dropout=0.2")
    yield (
        "DeepFM in FuxiCTR's shape",
        f"{run.rows_per_second:,.0f} rows/s: {run.rows_per_second / peer['rate']:.2f}x",
    )


def classic(bench: Bench) -> Rows:
    peer = bench.peer_training("tutorial", bench.archive(1_000_000), sys.executable)
    yield "The tutorial DeepFM on 1M rows", f"{peer['rate']:,.0f} rows/s"
    bench.prepare(bench.archive(1_000_000), "data", "--config", "deepfm_classic")
    _, run = bench.train("data", "--config", "deepfm_classic")
    yield (
        "`deepfm_classic` on them",
        f"{run.rows_per_second:,.0f} rows/s: {run.rows_per_second / peer['rate']:.1f}x",
    )


def breadth(bench: Bench) -> Rows:
    folder, rows = bench.folder, 4_000_000
    if not (folder / "narrow.yaml").exists():
        logs.write_all(folder, rows)
    start = bench.prepare(folder / "narrow.csv", "data", "--schema", folder / "narrow.yaml")
    wide = bench.prepare(folder / "wide.csv", "data", "--schema", folder / "wide.yaml")
    yield "1,000 rows of 40 columns; of 300", f"{start}; {wide}"

    def rated(whole: Measured, cells: float) -> str:
        return (
            f"{whole}: {cells / 1e6 / (whole.seconds - start.seconds):.1f}M cells/s, start-up aside"
        )

    yield "4M Criteo rows, plain text", rated(bench.prepare(bench.text(rows)), 40 * rows)
    for name in "shop.csv", "shop.parquet":
        whole = bench.prepare(folder / name, "data", "--schema", folder / "shop.yaml")
        yield f"4M rows with lists, times and crosses, {name}", rated(whole, logs.SHOP_CELLS * rows)
    urls = bench.prepare(folder / "urls.csv", "data", "--schema", folder / "urls.yaml")
    yield "1M rows of 190-byte Cyrillic tokens and a unique column", str(urls)
    many = bench.fresh("many")
    many.mkdir()
    with bench.text(1_000_000).open("rb") as lines:
        for number in range(1000):
            (many / f"part_{number}").write_bytes(b"".join(itertools.islice(lines, 1000)))
    yield "1M Criteo rows in 1,000 files", str(bench.prepare(many))
    yield (
        "1M Criteo rows as `example` records",
        str(bench.prepare(bench.text(1_000_000), "data", "--records", "example")),
    )
    commands = (
        "pipeline.run pipeline.score pipeline.sample trainer.run trainer.evaluate schemas.infer"
    )
    typed = [[one] for one in commands.split()] + [["beamctr", name] for name in COMMANDS]
    slowest = max(measure("-m", *command, "--help").seconds for command in typed)
    yield "The slowest `--help`", f"{slowest:.2f} s"


def events(bench: Bench) -> Rows:
    for rows in 2_000_000, 20_000_000:
        folder, title = bench.folder / f"events{rows}", f"{rows // 10**6}M events"
        if not folder.exists():
            logs.write_events(folder, rows)
        ours = bench.prepare(folder / "log.csv", "data", "--schema", folder / "log.yaml")
        yield f"beamctr, {title}", str(ours)
        for name in "Polars", "DuckDB":
            arguments = "benchmarks.peer_events", name.lower(), folder, bench.fresh("peer")
            peer = measure("-m", *arguments, python=bench.peers)
            yield f"{name}, {title}", f"{peer}: ours is {peer.seconds / ours.seconds:.2f}x as fast"


def attention(bench: Bench) -> Rows:
    logs.write_histories(bench.folder, 500_000)
    log = bench.folder / "histories.csv"
    peer = bench.peer_training("din", log, bench.peers)["rate"]
    yield "FuxiCTR's DIN over 50 items", f"{peer:,.0f} rows/s"
    bench.prepare(log, "data", "--schema", log.with_suffix(".yaml"))
    for model in "deepfm", "din":
        rate = bench.train("data", "--model", model, "--epochs", 1)[1].rows_per_second
        yield f"`{model}` over them", f"{rate:,.0f} rows/s: {rate / peer:.2f}x"


SECTIONS: dict[str, Callable[[Bench], Rows]] = {
    section.__name__: section
    for section in (
        preparing,
        full_size,
        growth,
        textbook,
        training,
        classic,
        breadth,
        events,
        attention,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--folder", type=Path, default=Path("out/bench"), help="needs over 45 GB")
    parser.add_argument("--peers", default=sys.executable, help="a Python with Polars and FuxiCTR")
    parser.add_argument("--pairs", type=int, default=3, help="of ours and a peer, for `preparing`")
    flags = parser.parse_args()
    bench = Bench(flags.folder.resolve(), flags.peers, flags.pairs)
    for name in flags.only:
        print(f"\n| `{name}` | Result |\n|---|---|")
        for title, result in SECTIONS[name](bench):
            print(f"| {title} | {result} |", flush=True)


if __name__ == "__main__":
    main()
