"""Chooses the devices and processes that train together."""

import functools
import json
import os
from typing import Any, Self

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from schemas.devices import share_gpu_memory
from schemas.errors import UserError
from trainer.data import ALONE, Worker


class Team:
    """A distribution strategy, and this process's place in it. Worker 0 is the chief."""

    def __init__(
        self, strategy: tf.distribute.Strategy | None = None, worker: Worker = ALONE
    ) -> None:
        self.strategy, self.worker = strategy or tf.distribute.get_strategy(), worker

    @classmethod
    @functools.cache  # A second strategy in one process would reuse the keys of its collectives.
    def create(cls, name: str) -> Self:
        """All visible GPUs, or else the CPU; and all the workers in TF_CONFIG, if it has any."""
        share_gpu_memory()
        worker = _from_environment() if name != "mirrored" else None
        if name == "multi_worker" and not worker:
            raise UserError("--strategy multi_worker needs the cluster in the TF_CONFIG variable")
        if worker:
            return cls(tf.distribute.MultiWorkerMirroredStrategy(None, _communication()), worker)
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return cls(tf.distribute.MirroredStrategy([device.name for device in devices]))

    @property
    def chief(self) -> bool:
        return self.worker.index == 0

    def gather(self, values: NDArray[Any]) -> NDArray[Any]:
        """Every worker's values, joined in order. It returns once all workers have called it."""
        if self.worker.count == 1:
            return values
        per_worker = self.strategy.num_replicas_in_sync // self.worker.count

        def of_replica(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
            # A worker's first replica sends its values. A collective refuses an empty tensor, so
            # every part ends in a spare item, which the sizes let us remove again.
            own = values if context.replica_id_in_sync_group % per_worker == 0 else values[:0]
            padded = np.append(own, np.zeros(1, values.dtype))
            return tf.constant(padded), tf.constant([len(padded)], tf.int64)

        parts = self.strategy.experimental_distribute_values_from_function(of_replica)
        joined, sizes = (self.strategy.gather(part, axis=0).numpy() for part in parts)
        return np.delete(joined, np.cumsum(sizes) - 1)

    def announce(self, message: Any) -> Any:
        """The chief's message, on every worker."""
        text = json.dumps(message).encode() if self.chief else b""
        codes = self.gather(np.frombuffer(text, np.uint8).astype(np.int64))
        return json.loads(codes.astype(np.uint8).tobytes())


def _communication() -> tf.distribute.experimental.CommunicationOptions:
    """Left to itself, TensorFlow joins several machines' GPUs in a ring over gRPC."""
    kinds = tf.distribute.experimental.CommunicationImplementation
    kind = kinds.NCCL if tf.config.get_visible_devices("GPU") else kinds.AUTO
    return tf.distribute.experimental.CommunicationOptions(implementation=kind)


def _from_environment() -> Worker | None:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config.get("cluster"):
            return None
        roles = [
            (kind, at)
            for kind in ("chief", "worker")
            for at in range(len(config["cluster"].get(kind, ())))
        ]
        return Worker(roles.index((config["task"]["type"], config["task"]["index"])), len(roles))
    except (ValueError, KeyError, AttributeError, TypeError):
        raise UserError(
            'TF_CONFIG must be JSON like {"cluster": {"worker": ["host:port", ...]}, '
            '"task": {"type": "worker", "index": 0}}, with this task in the cluster'
        ) from None
