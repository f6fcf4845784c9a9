"""The server's Prometheus metrics."""

import prometheus_client as prometheus

SECONDS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
ROWS = tuple(4**power for power in range(8))


class Monitor:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.seconds = prometheus.Histogram(
            "beamctr_request_seconds",
            "The time to answer a request",
            ["route", "status"],
            buckets=SECONDS,
            registry=registry,
        )
        self.batch_rows = prometheus.Histogram(
            "beamctr_batch_rows", "The rows scored together", buckets=ROWS, registry=registry
        )
        self.waiting = prometheus.Gauge(
            "beamctr_waiting_requests", "Requests read or queued", registry=registry
        )
        self.version = prometheus.Gauge("beamctr_version", "The live version", registry=registry)
        self.failed_loads = prometheus.Counter(
            "beamctr_failed_loads", "Tries at a new version that failed", registry=registry
        )
