"""Reads a prepared folder with tf.data. Memory does not depend on the number of rows."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import tensorflow as tf

from schemas.errors import UserError, unknown
from schemas.files import storage
from schemas.format import records
from schemas.format.id_map import IdMap
from schemas.format.manifest import SPLITS, Manifest, Shard
from schemas.format.run import Run
from trainer.backend import seed_graph
from trainer.new_ids import Hiding
from trainer.shard_stream import ShardStream, corrupt

Batch = dict[str, tf.Tensor]

OPEN_SHARDS = 256
DOWNLOADS = 16  # Of remote shards' blocks at a time.
WINDOW_BYTES = 8 << 20  # Rows are decoded and permuted this many bytes at a time.
SHUFFLED_WINDOWS = 4  # Records are shuffled within this many windows.
READ_BUFFER = 128 << 10
EVEN_SHARES = 1.02
HELD_OUT = 10


@dataclasses.dataclass(frozen=True)
class Worker:
    """One of the processes that share a run."""

    index: int = 0
    count: int = 1


ALONE = Worker()


@dataclasses.dataclass(frozen=True)
class Data:
    """A prepared folder."""

    folder: str
    manifest: Manifest
    held_out: bool = False  # Whether one training record in HELD_OUT validates instead.
    _failures: list[Exception] = dataclasses.field(default_factory=list)  # Of remote reads.

    @classmethod
    def open(cls, folder: str) -> Self:
        folder = Manifest.locate(folder)
        return cls(folder, Manifest.load(folder))

    def rows(self, split: str) -> int:
        """A split's rows; about so many, where some are held out."""
        if not self.held_out or split == "test":
            return self.manifest.rows[split]
        return self.manifest.rows["train"] * (1 if split == "valid" else HELD_OUT - 1) // HELD_OUT

    def holding_out(self) -> Self:
        return dataclasses.replace(self, held_out=True)

    def stored_as(self, split: str) -> str:
        """The split whose shards hold these rows."""
        return "train" if self.held_out and split == "valid" else split

    def check(self, *splits: str) -> None:
        self.manifest.verify(self.folder)
        self.manifest.verify_shards(self.folder, splits)

    def require_rows(self, split: str) -> None:
        if split not in SPLITS:
            raise UserError(unknown("split", split, SPLITS))
        if not self.manifest.rows[split]:
            filled = ", ".join(name for name in SPLITS if self.manifest.rows[name])
            raise UserError(f"{self.folder} has no {split} rows; --split can be {filled}")

    def require_unchanged(self) -> None:
        """Refuses to go on with a transform that is no longer the one behind the records."""
        now = Manifest.load(self.folder)
        if now.data_id != self.manifest.data_id:
            raise UserError(f"{self.folder} was prepared again during training")
        now.verify(self.folder)

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Finds the shard to blame when a record fails its checksum, or cannot be read."""
        try:
            yield
        except tf.errors.OpError as error:
            if self._failures:
                raise self._failures.pop() from None
            if isinstance(error, tf.errors.DataLossError | tf.errors.NotFoundError):
                for shard in (one for shards in self.manifest.shards.values() for one in shards):
                    try:
                        self._reader([shard], 1)(0).reduce(0, lambda count, _: count)
                    except tf.errors.OpError:
                        raise corrupt(f"{self.folder}/{shard.path}") from None
            raise

    def ids_since(self, run: str) -> IdMap:
        """How this folder's ids relate to those that a finished run was trained with."""
        return IdMap.between(Run.load(run).data(run), self.manifest, self.folder, run)

    def training(
        self,
        batch_size: int,
        batches: int,
        seed: int,
        start: int = 0,
        worker: Worker = ALONE,
        oov_rate: float = 0.0,
    ) -> tf.data.Dataset:
        """Endless epochs of `batches` batches each, from batch number `start` on.

        The order depends only on the arguments, so a run resumes exactly. The rows that are left
        for an epoch's last batch are joined by some from its start.
        """
        shuffled = self.shuffling("train", seed, worker, oov_rate)

        def epoch(number: tf.Tensor) -> tf.data.Dataset:
            return shuffled(number).repeat().rebatch(batch_size, drop_remainder=True).take(batches)

        epochs = tf.data.Dataset.counter(start // batches).flat_map(epoch)
        return epochs.skip(start % batches).map(widened).repeat().prefetch(8)

    def shuffling(
        self, split: str, seed: int, worker: Worker = ALONE, oov_rate: float = 0.0
    ) -> Callable[[tf.Tensor], tf.data.Dataset]:
        """A function from an epoch's number to this worker's shuffled rows, in large batches."""
        shards, by_row = self._share(split, worker)
        rows = tf.constant([shard.rows for shard in shards], tf.int64)
        # All packed shards have equally many records, so a record from each in turn mixes them in
        # proportion to their rows. `example` records are grouped to the same effect.
        turns = -(-max(shard.rows for shard in shards) // records.RECORD_ROWS)
        packed = self.manifest.settings.records == "packed"
        record_rows = sum(shard.rows for shard in shards) / len(shards) / turns if packed else 1
        window = max(1, int(self._window_rows() / max(1, record_rows)))
        cycle = -(-len(shards) // -(-len(shards) // OPEN_SHARDS))
        reader, hiding = self._records(split, shards, cycle), Hiding(self.manifest, oov_rate)
        downloads = min(cycle, DOWNLOADS) if storage.scheme(self.folder) else None

        def read(shard: tf.Tensor) -> tf.data.Dataset:
            return reader(shard) if packed else reader(shard).batch(-(-rows[shard] // turns))

        def epoch(number: tf.Tensor) -> tf.data.Dataset:
            seed_graph(seed)

            def shuffled(index: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
                key = tf.stack([(seed << 20) + number, index])
                return tf.random.experimental.stateless_shuffle(values, key)

            def permuted(index: tf.Tensor, serialized: tf.Tensor) -> Batch:
                batch = self._decode(serialized)
                if "ids" in batch:
                    batch["ids"] = hiding(batch["ids"], tf.stack([(seed << 20) + number, -index]))
                order = tf.range(tf.shape(batch["label"])[0])
                order = shuffled(index, order[worker.index :: worker.count] if by_row else order)
                return {name: tf.gather(tensor, order) for name, tensor in batch.items()}

            order = shuffled(tf.constant(0, tf.int64), tf.range(len(shards)))
            mixed = tf.data.Dataset.from_tensor_slices(order).interleave(read, cycle, 1, downloads)
            # Dataset.shuffle needs a fixed seed, so a buffer size per epoch varies its order.
            buffer = SHUFFLED_WINDOWS * window + number % window
            mixed = (mixed if packed else mixed.unbatch()).shuffle(buffer, seed + 1, False)
            return mixed.batch(window).enumerate(1).map(permuted, num_parallel_calls=2)

        return epoch

    def evaluation(self, split: str, batch_size: int, worker: Worker = ALONE) -> tf.data.Dataset:
        """Each of this worker's rows once."""
        shards, by_row = self._share(split, worker)
        packed = self.manifest.settings.records == "packed"
        window = max(1, self._window_rows() // (records.RECORD_ROWS if packed else 1))
        stream = tf.data.Dataset.range(len(shards)).flat_map(self._records(split, shards, 1))
        stream = stream.shard(worker.count, worker.index) if by_row else stream
        decoded = stream.batch(window).map(lambda serialized: widened(self._decode(serialized)), 2)
        return decoded.rebatch(batch_size).prefetch(2)

    def _share(self, split: str, worker: Worker) -> tuple[list[Shard], bool]:
        """Whole shards if they divide evenly; otherwise all of them, to be divided by row."""
        shards = list(self.manifest.shards[self.stored_as(split)])
        shares: list[list[Shard]] = [[] for _ in range(worker.count)]
        rows = np.zeros(worker.count)
        for shard in sorted(shards, key=lambda shard: -shard.rows):
            shares[rows.argmin()].append(shard)
            rows[rows.argmin()] += shard.rows
        if rows.max() > EVEN_SHARES * rows.min():
            return shards, True
        return sorted(shares[worker.index], key=shards.index), False

    def _records(
        self, split: str, shards: list[Shard], together: int
    ) -> Callable[[tf.Tensor], tf.data.Dataset]:
        """Like `_reader`, less the records that are held out of this split."""
        reader = self._reader(shards, together)

        def belongs(place: tf.Tensor, _record: tf.Tensor) -> tf.Tensor:
            return tf.equal(tf.equal(place % HELD_OUT, 1), split == "valid")

        def kept(shard: tf.Tensor) -> tf.data.Dataset:
            # Counting from the shard's number gives shards of a few records their share too.
            numbered = reader(shard).enumerate(tf.cast(shard, tf.int64))
            return numbered.filter(belongs).map(lambda _, record: record)

        return kept if self.held_out and split != "test" else reader

    def _reader(self, shards: list[Shard], together: int) -> Callable[[tf.Tensor], tf.data.Dataset]:
        """A function from a position among `shards` to that shard's records."""
        if storage.scheme(self.folder):
            paths = [f"{self.folder}/{shard.path}" for shard in shards]
            return ShardStream(paths, together, self._failures).records
        local = tf.constant([f"{self.folder}/{shard.path}" for shard in shards], tf.string)
        return lambda shard: tf.data.TFRecordDataset(local[shard], buffer_size=READ_BUFFER)

    def _window_rows(self) -> int:
        return WINDOW_BYTES // (4 * self.manifest.layout.row_cells)

    def _decode(self, serialized: tf.Tensor) -> Batch:
        return records.decode(serialized, self.manifest.layout, self.manifest.settings.records)


def widened(batch: Batch) -> Batch:
    """Ids are stored as int32, but many int32 operations run in host memory on a GPU."""
    return {name: tf.cast(one, tf.int64) if name == "ids" else one for name, one in batch.items()}
