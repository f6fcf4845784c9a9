"""A Flink session cluster on loopback, whose workers are processes of their own: `make test-long`."""

import json
import os
import signal
import subprocess
import urllib.request

import pytest

from pipeline.prepare import prepare
from pipeline.synthetic import archive as synthetic
from tests.clusters import jobs
from tests.servers import free_port, wait_for_port, wait_until

HOSTS = "jobmanager.rpc.address jobmanager.bind-host rest.address rest.bind-address taskmanager.host taskmanager.bind-host"
MEMORY = {
    "framework.heap.size": "128m",
    "framework.off-heap.size": "128m",
    "task.heap.size": "1g",
    "task.off-heap.size": "256m",
    "network.min": "128m",
    "network.max": "128m",
    "managed.size": "512m",
    "jvm-metaspace.size": "512m",
    "jvm-overhead.min": "256m",
    "jvm-overhead.max": "256m",
}


def ask(master, path):
    with urllib.request.urlopen(f"http://{master}/{path}") as answer:
        return json.load(answer)


@pytest.fixture
def master(tmp_path):
    port = free_port()
    settings = dict.fromkeys(HOSTS.split(), "127.0.0.1") | {
        "rest.port": port,
        "jobmanager.rpc.port": free_port(),
        "io.tmp.dirs": tmp_path,
        "taskmanager.numberOfTaskSlots": 2,
        "taskmanager.cpu.cores": 2,
    }
    settings |= {f"taskmanager.memory.{name}": size for name, size in MEMORY.items()}
    (tmp_path / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))

    def start(role):
        java = "java", "-cp", f"{jobs.jar('flink').parent}/dependency/*"
        with open(tmp_path / f"{role}.log", "wb") as log:
            command = [*java, f"org.apache.flink.runtime.{role}", "--configDir", tmp_path]
            return subprocess.Popen(command, stdout=log, stderr=log)

    roles = "entrypoint.StandaloneSessionClusterEntrypoint", "taskexecutor.TaskManagerRunner"
    processes = list(map(start, roles))
    try:
        wait_for_port(port)
        wait_until(lambda: ask(f"127.0.0.1:{port}", "overview")["slots-total"])
        yield f"127.0.0.1:{port}"
    finally:
        for process in processes:
            jobs.kill(process)


def test_ctrl_c_cancels_the_clusters_job_and_a_rerun_writes_direct_runners_bytes(master, tmp_path):
    log, output = tmp_path / "log.tar.gz", tmp_path / "flink"
    synthetic.write_archive(str(log), 500_000)
    command = "pipeline.run", "--input", log, "--output", output, "--flink_master", master

    def states():
        return [job["state"] for job in ask(master, "jobs/overview")["jobs"]]

    process = jobs.start(tmp_path, *command, runner="flink", preexec_fn=jobs.interruptible)
    wait_until(lambda: list(output.glob("**/results/fit/*.json")) or process.poll(), 300)
    os.killpg(process.pid, signal.SIGINT)
    jobs.finish(process, tmp_path, 130)
    assert sorted(states()) == ["CANCELED", "FINISHED", "FINISHED"]  # After the probe, and reading.
    jobs.finish(jobs.start(tmp_path, *command, runner="flink"), tmp_path)
    prepare(log, tmp_path / "direct")
    assert jobs.contents(output) == jobs.contents(tmp_path / "direct")
