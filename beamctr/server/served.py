"""The version that answers requests, and its replacement by a newer one."""

import asyncio
import contextlib
import functools
import gc
import posixpath
from typing import Any

import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from beamctr.server.batching import Batcher
from beamctr.server.monitoring import Monitor
from beamctr.server.options import Options
from beamctr.server.protocol import DEFAULT, EXAMPLES, Cells, Reader
from pipeline.predictor import Predictor
from pipeline.ranking import Floats
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import SAVED_MODEL
from schemas.format.layout import input_name
from schemas.format.ledger import VERSIONS, Ledger
from schemas.format.outcomes import output_names
from schemas.format.run import Run, find_export
from schemas.terminal.progress import log

RETRY_POLLS = 30  # A version that has failed is tried this often, as it may have been half copied.


class Served:
    """One version, loaded and warm."""

    def __init__(self, export: str, options: Options) -> None:
        name = posixpath.basename(export)
        self.number = int(name) if name.isdecimal() else 1
        self.model = Predictor(export)
        self.reader = Reader(self.model.schema, options)
        self.outputs = output_names(self.model.schema.labels)
        (graph,) = SavedModel.FromString(storage.read(f"{export}/{SAVED_MODEL}")).meta_graphs
        self.signatures = {
            name: MessageToDict(
                one, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for name, one in graph.signature_def.items()
        }
        self.model.outputs({name: [None] for name in self.model.schema.input_columns})
        self.of_examples([b""])

    def of_inputs(self, cells: Cells) -> dict[str, Floats]:
        """The scores of the export itself, for inputs that are not columns of the log."""
        signature, tensors = self.model.signatures[DEFAULT], {}
        given = {input_name(name): values for name, values in cells.items()}
        for name, spec in signature.structured_input_signature[1].items():
            try:
                own = [
                    [c] if spec.shape.rank == 2 and isinstance(c, str) else c for c in given[name]
                ]
                tensors[name] = tf.ensure_shape(tf.constant(own, spec.dtype), spec.shape)
            except (KeyError, TypeError, ValueError, tf.errors.InvalidArgumentError):
                raise UserError(
                    f"the input {name} must be {spec.dtype.name} of shape {spec.shape}"
                ) from None
        found = signature(**tensors)
        return {name: found[name].numpy() for name in self.outputs}

    def of_examples(self, examples: list[bytes]) -> dict[str, Floats]:
        try:
            found = self.model.signatures[EXAMPLES](examples=tf.constant(examples))
        except tf.errors.InvalidArgumentError as error:
            cause = error.message.partition("[[{{node")[0].strip().splitlines()[-1]
            raise UserError(f"an example cannot be read: {cause}") from None
        except UnicodeDecodeError:  # TensorFlow's own message quotes the bytes.
            raise UserError("an example is no serialized tf.train.Example") from None
        return {name: found[name].numpy() for name in self.outputs}


class Versions:
    """Follows a run, a store, or a folder of versions. `live` is the one to use."""

    def __init__(self, folder: str, options: Options, batcher: Batcher, monitor: Monitor) -> None:
        self._folder, self._options, self._batcher, self._monitor = (
            folder,
            options,
            batcher,
            monitor,
        )
        self._tried, self._polls, self.error = self._newest(), 0, ""
        self._live_from = self._tried
        try:
            self._swap(Served(self._tried[0], options))
        except UserError as error:
            if not (older := self._older()):
                raise
            self._swap(older)
            self._live_from, self.error = ("", None), str(error)
            log.error("Keeping version %s: %s", older.number, error)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(self._options.poll_seconds)
            try:
                if served := await asyncio.to_thread(self._load_if_new):
                    # Between two batches, so that no observed row falls between the versions.
                    await self._batcher.call(functools.partial(self._swap, served))
                    log.info("Serving version %s", served.number)
                    await asyncio.sleep(self._options.poll_seconds)
                    gc.collect()  # A model's variables are freed only with its reference cycles.
            except Exception as error:  # Whatever is wrong with a new version, the old one serves.
                self._monitor.failed_loads.inc()
                if str(error) != self.error:
                    log.error("Keeping version %s: %s", self.live.number, error)
                self.error = str(error)

    def _newest(self) -> tuple[str, Any]:
        """The export that should be live, and what changes if it is written again."""
        if storage.is_file(f"{self._folder}/{Ledger.FILE}"):
            if not storage.is_folder(f"{self._folder}/{VERSIONS}"):
                raise UserError(f"the store {self._folder} has no version yet")
            export = find_export(f"{self._folder}/{VERSIONS}")
        else:
            folder = Run.locate(self._folder)  # While a run is replaced, that is its draft.
            export = self._folder + find_export(folder).removeprefix(folder)
        return export, storage.find(f"{export}/{SAVED_MODEL}")

    def _older(self) -> Served | None:
        """The highest whole version under a damaged one."""
        folder, newest = posixpath.split(self._tried[0])
        if self._tried[0] != self._folder:
            numbers = (int(name) for name in storage.entries(folder) if name.isdecimal())
            for number in sorted((one for one in numbers if one < int(newest)), reverse=True):
                with contextlib.suppress(UserError):
                    return Served(f"{folder}/{number}", self._options)
        return None

    def _load_if_new(self) -> Served | None:
        self._polls += 1
        newest = self._newest()
        if newest == self._live_from:
            self._tried, self.error = newest, ""
        if not newest[1] or (
            newest == self._tried and not (self.error and self._polls % RETRY_POLLS == 0)
        ):
            return None
        self._tried = newest
        return Served(newest[0], self._options)

    def _swap(self, served: Served) -> None:
        if hasattr(self, "live"):
            served.model.take_over(self.live.model)
        self.live: Served = served
        self._live_from, self.error = self._tried, ""
        self._monitor.version.set(served.number)
