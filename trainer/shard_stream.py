"""Streams remote TFRecord files into tf.data, a block of each at a time, with nothing on disk."""

import struct
from collections.abc import Iterator

import google_crc32c
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from schemas.errors import UserError
from schemas.files import storage

BUFFERED_BYTES = 64 << 20  # For all the shards that are open together.
LARGEST_BLOCK = 4 << 20
HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")  # A length, and checksums.


class ShardStream:
    """Reads the shards at `paths`, of which `together` are open at a time.

    TensorFlow hides a generator's exception in one of its own, so each is also put in `failures`.
    """

    def __init__(self, paths: list[str], together: int, failures: list[Exception]) -> None:
        self._paths, self._failures = paths, failures
        self._block = min(LARGEST_BLOCK, BUFFERED_BYTES // together)

    def records(self, shard: tf.Tensor) -> tf.data.Dataset:
        """One shard's records, as `TFRecordDataset` gives them."""
        spec = tf.TensorSpec([None], tf.string)
        return tf.data.Dataset.from_generator(
            self._blocks, output_signature=spec, args=[shard]
        ).unbatch()

    def _blocks(self, shard: int) -> Iterator[NDArray[np.object_]]:
        try:
            file, start, wanted = storage.stat(self._paths[shard]), 0, self._block
            while start < file.size:
                records, used, following = _split(
                    storage.read_range(file, start, wanted), file.path
                )
                if not records and start + wanted >= file.size:
                    raise corrupt(file.path)
                start, wanted = start + used, max(self._block, following + HEADER.size)
                yield np.array(records, object)
        except (UserError, OSError) as error:
            self._failures.append(error)
            raise


def corrupt(path: str) -> UserError:
    return UserError(f"the shard {path} is corrupt; prepare the data again")


def _split(block: bytes, path: str) -> tuple[list[bytes], int, int]:
    """The whole records in a block, the bytes that they take, and those of the next if known."""
    records, start = list[bytes](), 0
    while start + HEADER.size <= len(block):
        length, checksum = HEADER.unpack_from(block, start)
        end = start + HEADER.size + length
        if end + FOOTER.size > len(block):
            if checksum != _checksum(block[start : start + 8]):
                raise corrupt(path)
            return records, start, end + FOOTER.size - start
        records.append(block[end - length : end])
        if FOOTER.unpack_from(block, end)[0] != _checksum(records[-1]):
            raise corrupt(path)
        start = end + FOOTER.size
    return records, start, 0


def _checksum(data: bytes) -> int:
    """TFRecord's masked CRC-32C."""
    value = google_crc32c.value(data)
    return (((value >> 15) | (value << 17)) + 0xA282EAD8) & 0xFFFFFFFF
