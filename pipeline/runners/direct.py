"""Beam's local runner, set up through its internals."""

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers
from apache_beam.runners.portability.portable_runner import JobServiceHandle


def defaults(threads: int) -> list[str]:
    """Arrow and TensorFlow release the GIL, so threads suffice."""
    return [f"--direct_num_workers={threads}", "--direct_running_mode=multi_threading"]


def runner(options: PipelineOptions) -> fn_runner.FnApiRunner:
    """Left to itself, DirectRunner first tries to download another engine, with no timeout."""
    # A timer sends and clears a worker's buffer while the worker writes to it, with no lock, and
    # what is written in between is lost. Without the timer, a buffer is sent when it is full.
    worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = 0
    encoded = JobServiceHandle.encode_pipeline_options(options.get_all_options())
    provision = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
    return fn_runner.FnApiRunner(provision_info=fn_runner.ExtendedProvisionInfo(provision))
