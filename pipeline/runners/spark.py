"""The flags that make Beam's Spark runner work as it is, on one machine or on a cluster."""

import json
import os
import shutil
import sysconfig

from apache_beam.options import pipeline_options as flags
from apache_beam.runners.portability.spark_runner import SparkJarJobServer

from schemas.errors import UserError

CLUSTER_TASKS = 64


def is_local(options: flags.PipelineOptions) -> bool:
    return bool(options.view_as(flags.SparkRunnerOptions).spark_master_url.startswith("local"))


def check(options: flags.PipelineOptions) -> None:
    """Fetches the job server, so that a missing part gets a message of its own."""
    server = options.view_as(flags.JobServerOptions)
    if not shutil.which(server.job_server_java_launcher):
        raise UserError("SparkRunner needs Java 17, and found no `java` on the PATH")
    try:
        SparkJarJobServer.local_jar(SparkJarJobServer(options).path_to_jar(), server.jar_cache_dir)
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"found no Spark job server; name its jar with --spark_job_server_jar. {error}"
        ) from None


def defaults(options: flags.PipelineOptions, threads: int) -> list[str]:
    """`options` are the user's, and `threads` is how many tasks this machine runs at a time."""
    chosen = ["--environment_cache_millis=600000"]  # Workers import TensorFlow once a job.
    if is_local(options):
        return [*chosen, f"--spark_master_url=local[{threads}]", _property("ui.enabled", "false")]
    if not options.view_as(flags.PortableOptions).environment_type:
        worker = {"command": os.path.join(sysconfig.get_path("scripts"), "beamctr-worker")}
        chosen += ["--environment_type=PROCESS", f"--environment_config={json.dumps(worker)}"]
    # Spark would count the executors that have registered so far, and settle on two tasks.
    return [*chosen, _property("default.parallelism", CLUSTER_TASKS)]


def _property(name: str, value: object) -> str:
    return f"--job_server_jvm_property=-Dspark.{name}={value}"
