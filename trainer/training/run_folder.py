"""A run's folder while it trains. Only the chief writes to it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.files.output import Output
from schemas.format.run import Run
from schemas.terminal import progress
from trainer.training import checkpoints

CONFIG, REPORT = "config.yaml", "report.html"
# No pattern matches an export's files, so a lost ledger never claims a user's copy of one.
CONTENTS = (
    "checkpoints/step-*.npz",
    "tensorboard/events.*",
    "export",
    CONFIG,
    REPORT,
    Run.FILE,
)


class RunFolder:
    """Checkpoints and TensorBoard's logs, at `path`. Without an `output` it is only read."""

    def __init__(self, path: str, output: Output | None = None, logs: str = "") -> None:
        self.path, self.output, self._logs = path, output, logs
        self._writer = None
        if output:
            with _writing(logs):
                self._writer = tf.summary.create_file_writer(logs)
            self._share_logs()

    def checkpoint(self, step: int) -> str:
        return f"{self.path}/{checkpoints.name(step)}"

    def steps(self) -> list[int]:
        """The steps of this run's own checkpoints."""
        assert self.output
        found = checkpoints.steps(self.path)
        owned = self.output.claimed() if self.path == self.output.folder else None
        return [step for step in found if owned is None or checkpoints.name(step) in owned]

    def last_whole(self, model: str | None, overwrite: bool) -> int | None:
        """The step to resume from. Later checkpoints, which must be damaged, are removed."""
        for step in reversed(self.steps()):
            state = checkpoints.whole_state(self.checkpoint(step))
            if state and state.get("model") not in (None, model):
                if not overwrite:
                    raise _unfinished(self.path)
            elif state and (
                state["best_step"] in (None, step) or self._is_whole(state["best_step"])
            ):
                return step
            else:
                progress.log.info("The checkpoint %s cannot be resumed from", self.checkpoint(step))
            storage.remove(self.checkpoint(step))
        return None

    def _is_whole(self, step: int) -> bool:
        return bool(checkpoints.whole_state(self.checkpoint(step)))

    def log(self, step: int, scalars: dict[str, float]) -> None:
        if self._writer:
            storage.require_lock(self.path)
            with _writing(self._logs), self._writer.as_default(step):
                for name, value in scalars.items():
                    tf.summary.scalar(name, value)
                self._writer.flush()

    def save_checkpoint(self, variables: dict[str, tf.Variable], state: dict[str, Any]) -> None:
        """Saves one, and keeps the last few and the best."""
        if not self.output:
            return
        name = checkpoints.name(state["step"])
        if self.path == self.output.folder:
            self.output.refuse_strangers([name])
        self._claim([name])
        checkpoints.save(self.checkpoint(state["step"]), variables, state)
        for step in set(self.steps()[: -checkpoints.KEPT]) - {state["best_step"]}:
            storage.remove(self.checkpoint(step))
        self._share_logs()

    def adopt(self, trial: "RunFolder") -> None:
        """Puts a trial's checkpoints and logs in the draft, in place of this folder's own."""
        self.close()
        if self.output:
            self.output.withdraw()
            for name in storage.names(trial.path):
                storage.link(f"{trial.path}/{name}", f"{self.output.draft}/{name}")

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _claim(self, names: list[str]) -> None:
        if self.output and self.path == self.output.folder:
            self.output.claim(names)

    def _share_logs(self) -> None:
        ours = [name for name in storage.names(self._logs) if f".{os.getpid()}." in name]
        self._claim([f"tensorboard/{name}" for name in ours])
        if storage.scheme(self.path):
            storage.copy_folder(self._logs, f"{self.path}/tensorboard")


@contextlib.contextmanager
def chiefs_folder(folder: str, job: str, overwrite: bool) -> Iterator[RunFolder]:
    """Locks a run's folder. While an earlier run is finished there, this one stays in a draft."""
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(Output(folder, job, CONTENTS, overwrite))
        if not overwrite and not output.drafted:
            abandoned = [name for name in output.abandoned_files() if name.endswith(".npz")]
            if any(storage.is_file(f"{folder}/{name}") for name in abandoned):
                raise _unfinished(folder)
        if output.drafted:
            output.publish()
            yield RunFolder("")
            return
        output.start()
        yield stack.enter_context(writing_to(output.draft if output.finished else folder, output))


@contextlib.contextmanager
def writing_to(path: str, output: Output) -> Iterator[RunFolder]:
    with tempfile.TemporaryDirectory(prefix="beamctr-") as local:
        logs = local if storage.scheme(path) else f"{path}/tensorboard"
        with contextlib.closing(RunFolder(path, output, logs)) as folder:
            yield folder


def _unfinished(folder: str) -> UserError:
    return UserError(
        f"{folder} holds an unfinished run with another config, model or data. "
        "Repeat its command to resume it, or pass --overwrite to discard it"
    )


@contextlib.contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise StorageError(f"cannot write {path}: {error.message.splitlines()[0]}") from None
