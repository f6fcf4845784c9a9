"""Runs Beam jobs on the runner that the flags choose."""

import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options as flags

from pipeline.runners import dataflow, direct, notebooks, spark
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Spread
from pipeline.runners.watching import relaying_errors, showing_progress
from schemas.errors import UserError, unknown
from schemas.files import local_copies, storage

Job = Callable[[beam.Pipeline], Any]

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
        self.local = self.runner == "direct" or (self.runner == "spark" and spark.is_local(options))
        self._folder = tempfile.TemporaryDirectory(prefix="beamctr-")

    def check_paths(self, written: str, *read: str) -> None:
        """Refuses, before any work, the paths that this runner's workers cannot use."""
        if self.local:
            return
        if storage.scheme(written) not in ("", "gs"):
            raise UserError(
                f"{written}: on a cluster the output must be gs:// or a shared mount, "
                "because TensorFlow on the workers cannot write anywhere else"
            )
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
        try:
            self.execute(
                "probe", lambda job: job | Spread([paths] * SHARING_PROBES) | beam.Map(_see)
            )
        except Exception as error:
            if unseen := [path for path in paths if f"cannot see {path}." in str(error)]:
                raise UserError(
                    f"the workers cannot see {unseen[0]}; use gs:// or a mount that they all share"
                ) from None
            raise

    def run(self, stage: str, job: Job, scratch: Scratch, rows: int | None = None) -> None:
        """Runs a stage's job unless it has finished before. `rows` is what it will go through."""
        if scratch.done(f"job-{stage}"):
            return
        with relaying_errors(scratch), showing_progress(scratch, stage, rows, self._progress):
            self.execute(stage, job)
        scratch.once(f"job-{stage}", "all", lambda: scratch.track_folder(scratch.path("results")))

    @notebooks.as_a_script()
    def execute(self, stage: str, job: Job) -> None:
        if self.runner == "spark":
            spark.check(self._given)
        pipeline = self.pipeline(stage)
        job(pipeline)
        result = pipeline.run()
        if result is None or pipeline.options.view_as(flags.TestOptions).dry_run:
            raise UserError(f"--dry_run built the {stage} job; the next needs its results")
        result.wait_until_finish()

    def pipeline(self, stage: str) -> beam.Pipeline:
        """An empty pipeline. The user's flags come last, so they beat our defaults."""
        options = flags.PipelineOptions(self._defaults() + self._flags)
        cloud = options.view_as(flags.GoogleCloudOptions)
        if cloud.job_name:
            cloud.job_name += f"-{stage}"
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
        if self.runner == "spark":
            return spark.defaults(self._given, threads)
        has_image = any(flag.startswith("--sdk_container_image") for flag in self._flags)
        if self.runner == "dataflow" and not has_image:
            return [f"--extra_package={dataflow.source_package(self._folder.name)}"]
        return []


def _see(paths: list[str]) -> None:
    for path in paths:
        if not storage.is_file(path):
            raise FileNotFoundError(f"cannot see {path}.")
