"""The commands on a real Spark and a real Flink, on this machine, against DirectRunner."""

import os
import signal

import pyarrow as pa
import pytest

from pipeline.enrich import state
from pipeline.prepare import prepare
from pipeline.read import chunk
from pipeline.runners import shuffle
from pipeline.runners.engine import Engine
from pipeline.scoring import score
from pipeline.synthetic import archive as synthetic
from tests import events, logs
from tests.clusters import jobs
from tests.servers import wait_until

both = pytest.mark.parametrize("runner", ["spark", "flink"])


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Enough rows for several chunks."""
    path = tmp_path_factory.mktemp("archive") / "log.tar.gz"
    synthetic.write_archive(str(path), 700_000)
    return path


def compare_with_direct_runner(source, folder, runner):
    flags = "--input", source, "--output", folder / "java"
    jobs.finish(jobs.start(folder, "pipeline.run", *flags, runner=runner), folder)
    prepare(source, folder / "direct")
    assert len(jobs.contents(folder / "java")) > 4
    assert jobs.contents(folder / "java") == jobs.contents(folder / "direct")
    if runner == "spark":
        _read, fit, write = map(jobs.spread_stages, jobs.tasks(folder))
        assert fit >= 3  # Counting, merging, and tf.Transform's analysis.
        assert write >= 1


@both
def test_it_writes_the_same_vocabulary_and_shards_in_several_tasks(archive, tmp_path, runner):
    compare_with_direct_runner(archive, tmp_path, runner)


def test_spark_does_so_on_real_rows(real_data, tmp_path):
    compare_with_direct_runner(real_data / "dac_small.tar.gz", tmp_path, "spark")


@both
def test_it_splits_by_time_and_ranks_alike_and_counts_rows_in_its_metrics(shop, tmp_path, runner):
    (tmp_path / "schema").write_text(f"{logs.SHOP_SCHEMA}time: seen\nmax_bad_rows: 1\n")
    (tmp_path / "log.csv").write_text(shop.log.read_text() + "1,2\n")
    java = logs.Metered(
        [f"--runner={runner}runner", f"--{runner}_job_server_jar={jobs.jar(runner)}"]
    )
    for name, engine in {"java": java, "direct": Engine()}.items():
        prepare(tmp_path / "log.csv", tmp_path / name, schema=tmp_path / "schema", engine=engine)
        score(shop.run, shop.log, tmp_path / f"{name}.csv", top_k=2, group_by="user", engine=engine)
    assert jobs.contents(tmp_path / "java") == jobs.contents(tmp_path / "direct")
    assert (tmp_path / "java.csv").read_text() == (tmp_path / "direct.csv").read_text()
    assert java.counters[0] == {"rows": 4000, "bad_rows": 1}


def test_spark_writes_the_same_joins_counts_and_histories(tmp_path, monkeypatch):
    monkeypatch.setattr(chunk, "MAX_CHUNK_ROWS", 400)
    monkeypatch.setattr(shuffle, "PARTITION_ROWS", 1000)
    given = events.write(tmp_path, events.log(1000))
    spark = Engine(["--runner=SparkRunner", f"--spark_job_server_jar={jobs.jar('spark')}"])
    manifest = prepare(**given | {"output": tmp_path / "spark"}, engine=spark)
    prepare(**given)
    assert len(manifest.shards["train"]) > 1
    assert len(manifest.state["counts-0"]) > 1
    assert jobs.contents(tmp_path / "spark") == jobs.contents(given["output"])
    for name in manifest.state:  # The runners cut the same events into different numbers of files.
        spark, direct = (
            pa.concat_tables(state.load(str(path)) for path in folder.glob(f"state/{name}/*"))
            for folder in (tmp_path / "spark", given["output"])
        )
        assert sorted(map(str, spark.to_pylist())) == sorted(map(str, direct.to_pylist()))


@both
def test_a_bad_row_is_one_message_there_too(tmp_path, runner):
    row = "\t".join(["1"] * 40) + "\n"
    (tmp_path / "log").write_text(row * 50 + "1\t2\n" + row)
    flags = "--input", tmp_path / "log", "--output", tmp_path / "data"
    errors = jobs.finish(jobs.start(tmp_path, "pipeline.run", *flags, runner=runner), tmp_path, 2)
    assert "line 51: the row has 2 fields" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_job_server_ends_with_its_launcher(archive, tmp_path, how):
    flags = "--input", archive, "--output", tmp_path / "data"
    process = jobs.start(tmp_path, "pipeline.run", *flags, preexec_fn=jobs.interruptible)
    wait_until(lambda: list(tmp_path.glob("data/**/progress/read/*")))
    assert jobs.servers(tmp_path)
    if how == signal.SIGINT:
        os.killpg(process.pid, how)
        assert "Cancelling the job" in jobs.finish(process, tmp_path, 130)
    else:
        process.kill()
        wait_until(lambda: not jobs.servers(tmp_path))
