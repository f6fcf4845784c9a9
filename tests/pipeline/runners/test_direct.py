import time

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker.data_plane import SizeBasedBufferingClosableOutputStream as Buffer

from pipeline.runners.engine import Engine

ELEMENTS = 1500


def slowly(count):
    for number in range(count):
        time.sleep(0.001)
        yield number


@pytest.mark.parametrize("timed_flush", [False, True], ids=["ours", "as Beam ships"])
def test_no_element_is_lost_while_a_buffer_is_being_sent(tmp_path, monkeypatch, timed_flush):
    """The second case shows that this provokes the loss. Once it fails, Beam has mended that."""
    clear, path = Buffer._clear, tmp_path / "count"
    monkeypatch.setattr(Buffer, "_clear", lambda buffer: (time.sleep(0.05), clear(buffer)))
    monkeypatch.setattr(worker_handlers, "DATA_BUFFER_TIME_LIMIT_MS", 1000)
    pipeline = Engine().pipeline("count")
    if timed_flush:
        worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = 1000
    numbers = beam.pvalue.AsList(pipeline | beam.Create([ELEMENTS]) | beam.FlatMap(slowly))
    _ = (
        pipeline
        | "Once" >> beam.Create([0])
        | beam.Map(lambda _, all_: path.write_text(str(len(all_))), numbers)
    )
    pipeline.run().wait_until_finish()
    assert (int(path.read_text()) < ELEMENTS) == timed_flush
