"""The flags that make Beam's Spark runner work as it is, on one machine or on a cluster."""

from apache_beam.options import pipeline_options as flags
from apache_beam.runners.portability.spark_runner import SparkJarJobServer

LAUNCHER = SparkJarJobServer
CLUSTER_TASKS = 64


def is_local(options: flags.PipelineOptions) -> bool:
    return bool(options.view_as(flags.SparkRunnerOptions).spark_master_url.startswith("local"))


def defaults(options: flags.PipelineOptions, threads: int) -> list[str]:
    """`options` are the user's, and `threads` is how many tasks this machine runs at a time."""
    if is_local(options):
        return [f"--spark_master_url=local[{threads}]", _property("ui.enabled", "false")]
    # Spark would count the executors that have registered so far, and settle on two tasks.
    return [_property("default.parallelism", CLUSTER_TASKS)]


def _property(name: str, value: object) -> str:
    return f"--job_server_jvm_property=-Dspark.{name}={value}"
