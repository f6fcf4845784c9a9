"""Spark at scale, and a standalone cluster on loopback that loses a worker: `make test-long`."""

import collections
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from pipeline.prepare import prepare
from pipeline.synthetic import archive as synthetic
from tests.clusters import jobs
from tests.servers import free_port

pyspark = pytest.importorskip("pyspark")


@pytest.fixture
def cluster(tmp_path):
    """The master's address, and two workers of one core each."""
    home = Path(pyspark.__file__).parent
    env = os.environ | {"SPARK_HOME": str(home), "SPARK_LOCAL_DIRS": str(tmp_path)}
    port = free_port()

    def start(role, *flags):
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}"]
        flags = "--host", "127.0.0.1", "--webui-port", 0, *flags
        return subprocess.Popen([*command, *map(str, flags)], env=env, stderr=subprocess.DEVNULL)

    url = f"spark://127.0.0.1:{port}"
    master = start("master.Master", "--port", port)
    workers = [
        start("worker.Worker", "--cores", 1, "--work-dir", tmp_path / name, url) for name in "ab"
    ]
    yield url, workers
    for process in *workers, master:
        jobs.kill(process)


def test_no_row_is_lost_or_doubled_when_a_worker_dies(cluster, tmp_path):
    (url, workers), log, output = cluster, tmp_path / "log.tar.gz", tmp_path / "spark"
    synthetic.write_archive(str(log), 3_000_000)
    flags = "--input", log, "--output", output, "--spark_master_url", url
    job = jobs.start(tmp_path, "pipeline.run", *flags)
    while job.poll() is None and len(list(output.glob("**/results/write/*.json"))) < 3:
        time.sleep(0.05)
    assert job.poll() is None, job.communicate()[1]
    jobs.kill(workers[0])
    summary, errors = job.communicate(timeout=900)
    assert job.returncode == 0, errors
    *_, write = jobs.tasks(tmp_path)
    failed = [task["Task End Reason"]["Reason"] for task in write if task["Task Info"]["Failed"]]
    print(summary, f"Tasks that Spark ran again: {failed}")
    assert failed
    prepare(log, tmp_path / "direct")
    assert jobs.contents(output) == jobs.contents(tmp_path / "direct")


def test_the_merges_reads_and_bytes_grow_in_proportion_to_the_rows(tmp_path):
    merges = []
    for rows in 4_000_000, 16_000_000:
        (folder := tmp_path / str(rows)).mkdir()
        synthetic.write_archive(str(folder / "log.tar.gz"), rows)
        flags = "--input", folder / "log.tar.gz", "--output", folder / "data"
        jobs.finish(jobs.start(folder, "pipeline.run", *flags), folder)
        _, fit, _ = jobs.tasks(folder)
        stages = collections.defaultdict(lambda: np.zeros(2, int))
        for task in fit:
            read = task["Task Metrics"]["Shuffle Read Metrics"]
            size = read["Local Bytes Read"] + read["Remote Bytes Read"]
            stages[task["Stage ID"]] += read["Total Records Read"], size
        merges.append(max(stages.values(), key=lambda stage: stage[1]))
        print(f"{rows:,} rows: the merge read {merges[-1][0]:,} records, {merges[-1][1]:,} bytes")
    assert merges[0][1] > 4_000_000  # So this is the merge, and it went through Spark's shuffle.
    assert (merges[1] / merges[0] < 4.2).all()
