"""Runs commands on Spark, and reads what Spark says that it did."""

import collections
import json
import os

from apache_beam.runners.portability.spark_runner import SparkJarJobServer

from tests import logs

JAR = logs.ROOT / "build/spark/job-server.jar"
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


def start(folder, *arguments):
    """The jar lies where Beam keeps the one that it downloads, so no flag has to name it."""
    name = SparkJarJobServer.path_to_beam_jar(":runners:spark:3:job-server:shadowJar")
    cached = folder / ".apache_beam/cache/jars" / os.path.basename(name)
    if not cached.exists():
        cached.parent.mkdir(parents=True)
        cached.symlink_to(JAR.resolve(strict=True))
        (folder / "events").mkdir()
    java = f"-Dspark.eventLog.enabled=true -Dspark.eventLog.dir={folder}/events"
    env = {"HOME": str(folder), "JDK_JAVA_OPTIONS": java}
    return logs.start("-m", *arguments, "--runner=SparkRunner", env=env)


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
