"""Other ways to prepare Criteo's rows: python -m benchmarks.peer_prepare PEER INPUT OUTPUT

PEER is polars, duckdb or tft. Each scales the counts and gives an id to each token seen ten times.
None splits or shuffles.
"""

import os
import shutil
import subprocess
import sys
from typing import Any

from isal import igzip

COUNTS = [f"I{at}" for at in range(1, 14)]
TOKENS = [f"C{at}" for at in range(1, 27)]
NAMES = ["label", *COUNTS, *TOKENS]


def as_text(source: str, folder: str) -> str:
    """An archive's labelled member, inflated by the library that beamctr uses, beside `tar`."""
    if not source.endswith(".gz"):
        return source
    tar = subprocess.Popen(["tar", "-xC", folder, "train.txt"], stdin=subprocess.PIPE)
    assert tar.stdin
    with igzip.open(source) as inflated, tar:
        shutil.copyfileobj(inflated, tar.stdin, 1 << 20)
    return f"{folder}/train.txt"


def with_duckdb(source: str, folder: str) -> None:
    """The same steps as Polars, with a join for each vocabulary."""
    import duckdb

    base = duckdb.connect(config={"preserve_insertion_order": False, "temp_directory": folder})
    types = dict.fromkeys(NAMES, "float") | dict.fromkeys(TOKENS, "text")
    text = base.read_csv(
        as_text(source, folder), columns=types, header=False, sep="\t", quotechar=""
    )
    text.to_parquet(f"{folder}/parsed.parquet", compression="uncompressed")
    base.read_parquet(f"{folder}/parsed.parquet").create_view("parsed")
    logs = {name: f"ln(1 + greatest({name}, 0))" for name in COUNTS}
    (ends,) = (
        base.table("parsed")
        .aggregate(", ".join(f"[min({log}), max({log})]" for log in logs.values()))
        .fetchall()
    )
    columns = [
        f"(({log} - {low}) / ({high} - {low}))::float as {name}"
        for (name, log), (low, high) in zip(logs.items(), ends, strict=True)
    ]
    for name in TOKENS:
        base.execute(f"""create table ids_{name} as select {name},
            row_number() over (order by count(*))::int as id_{name}
            from parsed group by {name} having count(*) >= 10""")
        columns.append(f"coalesce(id_{name}, 0) as {name}")
    joins = " ".join(f"left join ids_{name} using ({name})" for name in TOKENS)
    encoded = base.sql(f"select label, {', '.join(columns)} from parsed {joins}")
    encoded.to_parquet(f"{folder}/encoded.parquet", compression="uncompressed")


def with_polars(source: str, folder: str) -> None:
    """Out of core: unpack, parse once into Parquet, fit each column, and stream the result out."""
    import polars as pl

    types = dict.fromkeys(NAMES, pl.Float32) | dict.fromkeys(TOKENS, pl.String)
    text = pl.scan_csv(
        as_text(source, folder), has_header=False, separator="\t", quote_char=None, schema=types
    )
    filled = text.with_columns(pl.col(TOKENS).fill_null("-1"))
    filled.sink_parquet(f"{folder}/parsed.parquet", compression="uncompressed")
    parsed = pl.scan_parquet(f"{folder}/parsed.parquet")

    def scaled(name: str) -> Any:
        logs = pl.col(name).fill_null(0).clip(0).log1p()
        ends = parsed.select(a=logs.min(), b=logs.max()).collect(engine="streaming")
        return (logs - ends["a"][0]) / (ends["b"][0] - ends["a"][0])

    def numbered(name: str) -> Any:
        frequent = parsed.group_by(name).len().filter(pl.col("len") >= 10).sort("len")
        known = frequent.collect(engine="streaming")[name]
        ids = pl.col(name).cast(pl.Enum(known), strict=False).to_physical()
        return ids.cast(pl.Int32).fill_null(len(known))

    encoded = parsed.select("label", *map(scaled, COUNTS), *map(numbered, TOKENS))
    encoded.sink_parquet(f"{folder}/encoded.parquet", compression="uncompressed")


def with_tft(text_file: str, folder: str) -> None:
    """tf.Transform by its guide: an analyzer for each column, and an Example for each row."""
    import apache_beam as beam
    import tensorflow as tf
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    from tfx_bsl.coders.example_coder import RecordBatchToExamples
    from tfx_bsl.public.tfxio import CsvTFXIO

    def preprocess(sparse: dict[str, Any]) -> dict[str, Any]:
        row = {
            name: tft.sparse_tensor_to_dense_with_shape(
                cells, [None, 1], "-1" if name in TOKENS else 0.0
            )
            for name, cells in sparse.items()
        }
        for name in COUNTS:
            row[name] = tft.scale_to_0_1(tf.math.log1p(tf.nn.relu(row[name])))
        for name in TOKENS:
            row[name] = tft.compute_and_apply_vocabulary(
                row[name], num_oov_buckets=1, frequency_threshold=10, vocab_filename=name
            )
        return row

    types = dict.fromkeys(NAMES, tf.float32) | dict.fromkeys(TOKENS, tf.string)
    metadata = tft.DatasetMetadata.from_feature_spec(
        {n: tf.io.VarLenFeature(t) for n, t in types.items()}
    )
    source = CsvTFXIO(text_file, NAMES, ["benchmark"], delimiter="\t", schema=metadata.schema)
    flags = [f"--direct_num_workers={os.cpu_count()}", "--direct_running_mode=multi_processing"]
    with beam.Pipeline(FnApiRunner(), argv=flags) as job, tft_beam.Context(f"{folder}/temp"):
        dataset = job | source.BeamSource(8192), source.TensorAdapterConfig()
        (batches, _), fitted = dataset | tft_beam.AnalyzeAndTransformDataset(preprocess, True)
        examples = batches | beam.FlatMapTuple(lambda batch, _: RecordBatchToExamples(batch))
        _ = examples | beam.io.WriteToTFRecord(f"{folder}/rows")
        _ = fitted | tft_beam.WriteTransformFn(folder)


if __name__ == "__main__":
    os.makedirs(sys.argv[3], exist_ok=True)
    {"polars": with_polars, "duckdb": with_duckdb, "tft": with_tft}[sys.argv[1]](*sys.argv[2:])
