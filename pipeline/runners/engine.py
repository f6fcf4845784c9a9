"""Runs Beam jobs on the runner that the flags choose."""

import json
import os
import sysconfig
import tempfile
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options as flags

from pipeline.runners import dataflow, direct, flink, notebooks, spark
from pipeline.runners.job_server import JobServer
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.runners.watching import relaying_errors, showing_progress, wait_for
from schemas.errors import UserError, unknown
from schemas.files import local_copies, storage
from schemas.terminal.progress import log

Job = Callable[[beam.Pipeline], Any]

JAVA_RUNNERS: dict[str, Any] = {"spark": spark, "flink": flink}
SHARING_PROBES = 64


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Engine:
    """A Beam runner, with the defaults that these jobs need on it."""

    def __init__(self, beam_flags: Sequence[str] = (), progress: bool = False) -> None:
        self._flags, self._progress = list(beam_flags), progress
        options = flags.PipelineOptions(self._flags)
        known = [f"--{name}" for name in options.get_all_options(display_warnings=False)]
        for name in options.get_all_options(retain_unknown_options=True, display_warnings=False):
            if f"--{name}" not in known:
                raise UserError(unknown("flag", f"--{name}", known, likeness=0.8))
        name = options.view_as(flags.StandardOptions).runner or "DirectRunner"
        self.runner = name.lower().rpartition(".")[2].removesuffix("runner")
        runners = {one.rpartition(".")[2] for one in flags.StandardOptions.ALL_KNOWN_RUNNERS}
        if f"{self.runner}runner" not in {runner.lower() for runner in runners}:
            raise UserError(unknown("--runner", name, sorted(runners), likeness=0.5))
        self._given = options
        self._java = JAVA_RUNNERS.get(self.runner)
        self._server: JobServer | None = None
        portable = options.view_as(flags.PortableOptions)
        elsewhere = portable.job_endpoint or portable.environment_type not in (None, "LOOPBACK")
        embedded = bool(self._java and self._java.is_local(options))
        self.local = self.runner == "direct" or (embedded and not elsewhere)
        self._folder = tempfile.TemporaryDirectory(prefix="beamctr-")

    def check_paths(self, written: str, *read: str) -> None:
        """Refuses, before any work, the paths that this runner's workers cannot use."""
        if self.local:
            return
        if local_copies.has_magic(written):
            raise UserError(f"{written}: on a cluster, the output's path cannot hold [, ], * or ?")
        for path in written, *read:
            if self.runner == "dataflow" and not storage.scheme(path):
                raise UserError(f"{path} is local, and Dataflow's workers need gs:// paths")

    def check_sharing(self, scratch: Scratch, *files: str) -> None:
        """Has a cluster's workers look for local files, which must be on a shared mount."""
        if self.local or storage.scheme(scratch.folder):
            return
        storage.write(scratch.path("probe"), b"")
        paths = [scratch.path("probe"), *(path for path in files if not storage.scheme(path))]
        probes = beam.Create([paths] * SHARING_PROBES)
        try:
            self.execute("probe", lambda job: job | probes | beam.Map(_see), scratch.folder)
        except Exception as error:
            if unseen := [path for path in paths if f"cannot see {path}." in str(error)]:
                raise UserError(
                    f"the workers cannot see {unseen[0]}; use a bucket, or a mount that all share"
                ) from None
            raise

    def shuffle(self, scratch: Scratch, stage: str, sources: int, rows: int) -> Shuffle:
        """Regroups the tables of so many sources, which have this many rows in all."""
        return Shuffle.plan(scratch, stage, sources, rows, local=self.runner == "direct")

    def run(self, stage: str, job: Job, scratch: Scratch, rows: int | None = None) -> None:
        """Runs a stage's job unless it has finished before. `rows` is what it will go through."""
        if scratch.done(f"job-{stage}"):
            return
        with relaying_errors(scratch), showing_progress(scratch, stage, rows, self._progress):
            self.execute(stage, job, scratch.folder)
        scratch.once(f"job-{stage}", "all", lambda: scratch.track_folder(scratch.path("results")))

    @notebooks.as_a_script()
    def execute(self, stage: str, job: Job, scratch: str) -> Any:
        """Runs a job that writes into the folder `scratch`, and returns Beam's result."""
        pipeline = self.pipeline(stage)
        job(pipeline)
        try:
            result = pipeline.run()
        except KeyboardInterrupt:
            if not self.local:
                log.warning("\nThe %s job was being submitted; if it has started, cancel it", stage)
            raise
        if result is None or pipeline.options.view_as(flags.TestOptions).dry_run:
            raise UserError(f"--dry_run built the {stage} job; the next needs its results")
        if self.runner != "direct":  # That one has run by now.
            wait_for(result, scratch, lambda: self._cancel(result, pipeline.options))
        return result

    def pipeline(self, stage: str) -> beam.Pipeline:
        """An empty pipeline. The user's flags come last, so they beat our defaults."""
        options = flags.PipelineOptions(self._defaults() + self._flags)
        cloud = options.view_as(flags.GoogleCloudOptions)
        if cloud.job_name:
            cloud.job_name += f"-{stage}"
        if self.runner == "flink":  # To cancel a job, we must find it by its name.
            cloud.job_name = f"{cloud.job_name or f'beamctr-{stage}'}-{uuid.uuid4().hex[:8]}"
        self._connect(options)
        if self.runner != "direct":
            try:
                return beam.Pipeline(options=options)
            except ValueError as error:
                raise UserError(" ".join(str(error).split())) from None
        return beam.Pipeline(direct.runner(options), options)

    def _defaults(self) -> list[str]:
        threads = cores() + 1  # The spare one runs while another waits for the disk.
        if self.runner == "direct":
            return direct.defaults(threads)
        if self._java:
            chosen = ["--environment_cache_millis=600000"]  # Workers import TensorFlow once a job.
            named = self._given.view_as(flags.PortableOptions).environment_type
            if not (named or self._java.is_local(self._given)):
                worker = {"command": os.path.join(sysconfig.get_path("scripts"), "beamctr-worker")}
                chosen += [
                    "--environment_type=PROCESS",
                    f"--environment_config={json.dumps(worker)}",
                ]
            return chosen + self._java.defaults(self._given, threads)
        has_image = any(flag.startswith("--sdk_container_image") for flag in self._flags)
        if self.runner == "dataflow" and not has_image:
            return [f"--extra_package={dataflow.source_package(self._folder.name)}"]
        return []

    def _connect(self, options: flags.PipelineOptions) -> None:
        """Points the options at our job server, unless the user has another way to submit."""
        given = options.get_all_options(display_warnings=False)
        if self._java and not (given["job_endpoint"] or given[f"{self.runner}_submit_uber_jar"]):
            folder = self._folder.name
            self._server = self._server or JobServer(
                self.runner, self._java.LAUNCHER, options, folder
            )
            options.view_as(flags.PortableOptions).job_endpoint = self._server.endpoint

    def _cancel(self, result: Any, options: flags.PipelineOptions) -> None:
        if self.runner == "flink":
            flink.cancel(options)
        result.cancel()
        if self._server:  # It is Spark's driver, and runs Flink's tasks on one machine.
            self._server.stop()
            self._server = None


def _see(paths: list[str]) -> None:
    for path in paths:
        if not storage.is_file(path):
            raise FileNotFoundError(f"cannot see {path}.")
