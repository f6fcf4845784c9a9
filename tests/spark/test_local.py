"""The commands on a real Spark with a local master, against DirectRunner."""

import psutil

from pipeline.prepare import prepare
from pipeline.scoring import score
from pipeline.synthetic import archive as synthetic
from tests import logs
from tests.spark import jobs


def finish(folder, *arguments, status=0):
    process = jobs.start(folder, *arguments)
    _, errors = process.communicate(timeout=600)
    assert process.returncode == status, errors
    servers = [one for one in psutil.process_iter(["cmdline"]) if str(folder) in str(one.info)]
    assert not servers
    return errors


def compare_with_direct_runner(source, folder):
    finish(folder, "pipeline.run", "--input", source, "--output", folder / "spark")
    prepare(source, folder / "direct")
    assert len(jobs.contents(folder / "spark")) > 4
    assert jobs.contents(folder / "spark") == jobs.contents(folder / "direct")
    _read, fit, write = map(jobs.spread_stages, jobs.tasks(folder))
    assert fit >= 2  # Counting, and tf.Transform's analysis.
    assert write >= 1


def test_spark_writes_the_same_vocabulary_and_shards_in_several_tasks(tmp_path):
    synthetic.write_archive(str(tmp_path / "log.tar.gz"), 700_000)
    compare_with_direct_runner(tmp_path / "log.tar.gz", tmp_path)


def test_spark_does_so_on_real_rows(real_data, tmp_path):
    compare_with_direct_runner(real_data / "dac_small.tar.gz", tmp_path)


def test_spark_scores_as_direct_runner_does(shop, tmp_path):
    flags = "--run", shop.run, "--input", shop.log, "--top_k", 2, "--group_by", "user"
    finish(tmp_path, "pipeline.score", *flags, "--output", tmp_path / "spark.csv")
    score(shop.run, shop.log, tmp_path / "direct.csv", top_k=2, group_by="user")
    assert (tmp_path / "spark.csv").read_text() == (tmp_path / "direct.csv").read_text()


def test_a_bad_row_is_one_message_on_spark_too(tmp_path):
    row = "\t".join(["1"] * 40) + "\n"
    (tmp_path / "log").write_text(row * 50 + "1\t2\n" + row)
    flags = "--input", tmp_path / "log", "--output", tmp_path / "data"
    errors = finish(tmp_path, "pipeline.run", *flags, status=2)
    assert "line 51: the row has 2 fields" in errors
    assert "Traceback" not in errors


def test_a_missing_job_server_is_named(shop, tmp_path):
    flags = "--input", shop.log, "--schema", shop.schema, "--output", tmp_path / "data"
    spark = "--runner=SparkRunner", "--spark_job_server_jar=absent.jar"
    done = logs.run("-m", "pipeline.run", *flags, *spark)
    assert done.returncode == 2
    assert "found no Spark job server" in done.stderr
