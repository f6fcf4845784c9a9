"""The flags that make Beam's Flink runner work as it is, and what is asked of a cluster."""

import json
import time
import urllib.request
from typing import Any

from apache_beam.options import pipeline_options as flags
from apache_beam.runners.portability import flink_runner

from schemas.errors import UnavailableError

LAUNCHER = flink_runner.FlinkJarJobServer
ENDED = {"CANCELED", "FAILED", "FINISHED"}


def is_local(options: flags.PipelineOptions) -> bool:
    return options.view_as(flags.FlinkRunnerOptions).flink_master in flink_runner.MAGIC_HOST_NAMES


def defaults(options: flags.PipelineOptions, threads: int) -> list[str]:
    """`options` are the user's, and `threads` is how many tasks this machine runs at a time."""
    if options.view_as(flags.FlinkRunnerOptions).parallelism > 0:
        return []
    # A cluster would run one task at a time, and refuses a job with more than it has slots for.
    slots = threads if is_local(options) else _ask(options, "overview")["slots-available"]
    return [f"--parallelism={max(1, slots)}"]


def cancel(options: flags.PipelineOptions) -> None:
    """Cancels a cluster's job, and waits for it to end. The job server only stops watching it."""
    name, cancelled = options.view_as(flags.GoogleCloudOptions).job_name, set[str]()
    while not is_local(options):
        jobs = _ask(options, "jobs/overview")["jobs"]
        running = {job["jid"] for job in jobs if job["name"] == name and job["state"] not in ENDED}
        if not running:
            return
        for job in running - cancelled:
            _ask(options, f"jobs/{job}?mode=cancel", "PATCH")
        cancelled |= running
        time.sleep(0.5)


def _ask(options: flags.PipelineOptions, path: str, method: str = "GET") -> Any:
    master = options.view_as(flags.FlinkRunnerOptions).flink_master
    request = urllib.request.Request(
        f"{flink_runner.FlinkRunner.add_http_scheme(master)}/{path}", method=method
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as answer:
            return json.load(answer)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"cannot reach the Flink cluster at {master}: {error}") from None
