"""Runs commands on Spark and Flink, and reads what Spark says that it did."""

import collections
import contextlib
import json
import os
import signal

import psutil
from apache_beam.options.pipeline_options import PipelineOptions

from pipeline.runners.engine import JAVA_RUNNERS
from tests import logs

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


def jar(runner):
    return logs.ROOT / f"build/{runner}/job-server.jar"


def start(folder, *arguments, runner="spark", **options):
    """The jar lies where Beam keeps the one that it downloads, so no flag has to name it."""
    name = JAVA_RUNNERS[runner].LAUNCHER(PipelineOptions([])).path_to_jar()
    cached = folder / ".apache_beam/cache/jars" / os.path.basename(name)
    if not cached.exists():
        cached.parent.mkdir(parents=True)
        cached.symlink_to(jar(runner).resolve(strict=True))
        (folder / "events").mkdir()
    java = f"-Dspark.eventLog.enabled=true -Dspark.eventLog.dir={folder}/events"
    java += " -Dspark.eventLog.rolling.enabled=false -Dspark.eventLog.compress=false"
    env = {"HOME": str(folder), "JDK_JAVA_OPTIONS": java}
    return logs.start("-m", *arguments, f"--runner={runner.title()}Runner", env=env, **options)


def finish(process, folder, status=0):
    """Waits for a command, which must leave no job server behind, and returns its messages."""
    _, errors = process.communicate(timeout=1200)
    assert process.returncode == status, errors
    assert not servers(folder)
    return errors


def servers(folder):
    return [
        one for one in psutil.process_iter(["cmdline"]) if f"{folder}/.apache_beam" in str(one.info)
    ]


def interruptible():
    """Makes a command the leader of its own group of processes, as a shell does."""
    os.setpgrp()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def kill(process):
    """A process with all that it has started, as if their machine had died."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            one.kill()
    process.wait()


def tasks(folder):
    """The ended tasks of each Beam job, in order, from Spark's event log."""
    for log in sorted((folder / "events").glob("[!.]*"), key=lambda path: path.stat().st_mtime):
        events = map(json.loads, log.read_text().splitlines())
        yield [event for event in events if event["Event"] == "SparkListenerTaskEnd"]


def spread_stages(job):
    """How many of a job's stages gave work to several tasks."""
    busy = collections.Counter(
        task["Stage ID"]
        for task in job
        if task["Task Metrics"]["Shuffle Read Metrics"]["Total Records Read"]
    )
    return sum(count > 1 for count in busy.values())


def contents(folder):
    """The vocabulary and every shard."""
    paths = [folder / "transform_fn/assets/vocabulary", *folder.glob("*/*.tfrecord")]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
