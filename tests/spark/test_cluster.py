"""A standalone Spark cluster on loopback, which loses a worker in mid-job: `make test-cluster`."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from pipeline.prepare import prepare
from pipeline.synthetic import archive as synthetic
from tests.spark import jobs

pyspark = pytest.importorskip("pyspark")


def kill(process):
    """A process with its executors and their Python workers, as if their machine had died."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            one.kill()
    process.wait()


@pytest.fixture
def cluster(tmp_path):
    """The master's address, and two workers of one core each."""
    home = Path(pyspark.__file__).parent
    env = os.environ | {"SPARK_HOME": str(home), "SPARK_LOCAL_DIRS": str(tmp_path)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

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
        kill(process)


def test_no_row_is_lost_or_doubled_when_a_worker_dies(cluster, tmp_path):
    (url, workers), log, output = cluster, tmp_path / "log.tar.gz", tmp_path / "spark"
    synthetic.write_archive(str(log), 3_000_000)
    flags = "--input", log, "--output", output, "--spark_master_url", url
    job = jobs.start(tmp_path, "pipeline.run", *flags)
    while job.poll() is None and len(list(output.glob("**/results/write/*.json"))) < 3:
        time.sleep(0.05)
    assert job.poll() is None, job.communicate()[1]
    kill(workers[0])
    summary, errors = job.communicate(timeout=900)
    assert job.returncode == 0, errors
    *_, write = jobs.tasks(tmp_path)
    failed = [task["Task End Reason"]["Reason"] for task in write if task["Task Info"]["Failed"]]
    print(summary, f"Tasks that Spark ran again: {failed}")
    assert failed
    prepare(log, tmp_path / "direct")
    assert jobs.contents(output) == jobs.contents(tmp_path / "direct")
