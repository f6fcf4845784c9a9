"""The fit job: gives the training rows' counts to tf.Transform, and saves the fitted graph."""

import tempfile
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import metadata_io
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from pipeline.columns.tokens import as_text, tidy
from pipeline.fit import changing, vocabulary
from pipeline.fit.counting import Counting
from pipeline.fit.counts import TOKEN_COUNTS
from pipeline.fit.earlier import Earlier
from pipeline.fit.preprocessing import Preprocessing
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import after, deal
from schemas.devices import share_gpu_memory
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.formats import Formats
from schemas.format.id_map import ORIGINS
from schemas.format.layout import MAX_TABLE_ROWS, Layout
from schemas.format.manifest import (
    METADATA,
    TRANSFORM,
    VOCABULARY_FILE,
    Range,
)
from schemas.format.records import feature_spec
from schemas.format.vocabulary import NO_SPACE, spaces
from schemas.graph.transform import graph_specs, open_transform, saved_locally

GIVEN, ANALYSED = "given", "analysed"
TENSORFLOW_WRITES = ("", "gs")

# A batch of statistics counts either tokens or numbers; its other columns hold these blanks.
BLANKS = {
    "tokens": pa.scalar(b""),
    "token_columns": pa.scalar(0, pa.int32()),
    "token_counts": pa.scalar(0, pa.int64()),
    "values": pa.scalar(0, pa.float32()),
    "value_columns": pa.scalar(-1, pa.int32()),
    "value_counts": pa.scalar(0, pa.int64()),
}


class Fitted(NamedTuple):
    table_rows: int
    vocabulary_sizes: dict[str, int]
    ranges: tuple[Range, ...]
    first_added: int | None  # The first id that --extend has just added, if it has added any.


def fit(
    counting: Counting, engine: Engine, earlier: Earlier | None, formats: Formats, draft: str
) -> Fitted:
    """Puts the transform in the draft folder: a new one, or an `earlier` folder's."""
    layout, scratch, first_added = counting.layout, counting.scratch, None
    if not earlier:
        share_gpu_memory()
        _analyse(counting, engine)
        scratch.once("graph", "all", lambda: _save(scratch, layout, formats, draft))
    else:
        _reuse(earlier.folder, draft)
    if earlier and earlier.extend:
        engine.run("fit", counting.job, scratch, counting.rows)
        if counting.census:
            changing.renew(counting.frequent_tokens(), layout, earlier, draft)
        elif len(changing.extend(counting.frequent_tokens(), layout, earlier, draft).ids):
            first_added = earlier.manifest.table_rows
    counting.discard_counts()
    lines = spaces(f"{draft}/{VOCABULARY_FILE}", layout)
    if (rows := layout.reserved + len(lines)) > MAX_TABLE_ROWS:
        raise UserError(f"the vocabularies exceed {MAX_TABLE_ROWS:,} ids; raise --min_count")
    counts = np.bincount(lines[lines != NO_SPACE], minlength=len(layout.spaces)).tolist()
    sizes = {space.name: count for space, count in zip(layout.spaces, counts, strict=True)}
    ranges = earlier.manifest.ranges if earlier else counting.ranges()
    return Fitted(rows, sizes, ranges, first_added)


def _analyse(counting: Counting, engine: Engine) -> None:
    """Has tf.Transform fit the graph's lanes, into the scratch folder."""
    layout, scratch, names = counting.layout, counting.scratch, [GIVEN, *counting.files]

    def analysis(pipeline: beam.Pipeline, temporary: str, merged: Any) -> None:
        dealt = deal(pipeline, scratch, "analysis", names)
        batches = dealt | beam.Map(_load, scratch, layout, merged)
        analyse = tft_beam.AnalyzeDataset(Preprocessing(layout, len(names), counting.chunks))
        with tft_beam.Context(temp_dir=temporary):
            fitted = (batches, _adapter(layout)) | analyse
        _ = fitted[0] | beam.Map(storage.copy_folder, scratch.path(f"{ANALYSED}/{TRANSFORM}"))

    with tempfile.TemporaryDirectory(prefix="beamctr-") as local:
        # tf.Transform's tasks exchange files through TensorFlow, which cannot use every store.
        if engine.local or storage.scheme(scratch.folder) in TENSORFLOW_WRITES:
            folder = local if engine.local else scratch.path("tft")
            engine.run(
                "fit",
                lambda job: analysis(job, folder, after(counting.job(job))),
                scratch,
                counting.rows,
            )
        else:
            engine.run("count", counting.job, scratch, counting.rows)
            Engine().run("fit", lambda job: analysis(job, local, 0), scratch)
    scratch.once("analysed", "all", lambda: scratch.track_folder(scratch.path(ANALYSED)))


def _save(scratch: Scratch, layout: Layout, formats: Formats, draft: str) -> None:
    """Writes the whole transform to the draft folder, in tf.Transform's layout."""
    with saved_locally(open_transform(scratch.path(ANALYSED), layout, formats)) as local:
        storage.copy_folder(local, f"{draft}/{TRANSFORM}")
    scratch.track_folder(f"{draft}/{TRANSFORM}")
    with tempfile.TemporaryDirectory(prefix="beamctr-") as local:
        metadata_io.write_metadata(
            tft.DatasetMetadata.from_feature_spec(feature_spec(layout)), local
        )
        storage.copy_folder(local, f"{draft}/{METADATA}")
    scratch.track_folder(f"{draft}/{METADATA}")


def _reuse(earlier: str, draft: str) -> None:
    """Copies an earlier folder's transform."""
    for name in TRANSFORM, METADATA:
        storage.copy_folder(f"{earlier}/{name}", f"{draft}/{name}")
    if storage.is_file(f"{earlier}/{ORIGINS}"):
        storage.copy(f"{earlier}/{ORIGINS}", f"{draft}/{ORIGINS}")


def _adapter(layout: Layout) -> TensorAdapterConfig:
    representations = {name: schema_pb2.TensorRepresentation() for name in BLANKS}
    for name, representation in representations.items():
        representation.dense_tensor.column_name = name
        representation.dense_tensor.shape.SetInParent()
    columns = pa.schema({name: pa.large_list(blank.type) for name, blank in BLANKS.items()})
    return TensorAdapterConfig(columns, representations, graph_specs(layout))


def _load(name: str, scratch: Scratch, layout: Layout, _merged: int) -> pa.RecordBatch:
    table = _given_tokens(layout) if name == GIVEN else scratch.load(name)
    if "value" in table.column_names:
        values, sources, counts = table["value"], table["source"], table["count"]
        return _batch(len(table), values=values, value_columns=sources, value_counts=counts)
    columns = vocabulary.columns_of(np.asarray(table["space"]), layout)
    text = table["token"].cast(pa.binary())
    return _batch(len(table), tokens=text, token_columns=columns, token_counts=table["count"])


def _given_tokens(layout: Layout) -> pa.Table:
    """The schema's own vocabularies, tidied as cells are, with counts that keep their order."""
    entries = []
    columns = layout.row_inputs["token_ids"].columns
    for index, space in enumerate(layout.spaces):
        if space.given:
            column = columns[layout.token_spaces.index(index)]
            given = dict.fromkeys(tidy(as_text(pa.array(space.given)), column).to_pylist())
            ranked = enumerate(reversed(given), 1)
            entries += [{"space": index, "token": token, "count": count} for count, token in ranked]
    return pa.Table.from_pylist(entries, TOKEN_COUNTS)


def _batch(rows: int, **given: Any) -> pa.RecordBatch:
    blanks = {name: pa.repeat(blank, rows) for name, blank in BLANKS.items() if name not in given}
    table, offsets = pa.table(given | blanks), pa.array(np.arange(rows + 1))
    lists = [pa.LargeListArray.from_arrays(offsets, table[n].combine_chunks()) for n in BLANKS]
    return pa.record_batch(lists, list(BLANKS))
