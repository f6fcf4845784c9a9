"""Other ways to prepare Criteo's rows: python -m benchmarks.peer_prepare polars|tft INPUT OUTPUT

Both scale the counts and give an id to each token seen ten times. Neither splits nor shuffles.
"""

import os
import subprocess
import sys
from typing import Any

COUNTS = [f"I{at}" for at in range(1, 14)]
TOKENS = [f"C{at}" for at in range(1, 27)]
NAMES = ["label", *COUNTS, *TOKENS]


def with_polars(archive: str, folder: str) -> None:
    """Out of core: unpack, parse once into Parquet, fit each column, and stream the result out."""
    import polars as pl

    subprocess.run(["tar", "-xzf", archive, "-C", folder, "train.txt"], check=True)
    types = dict.fromkeys(NAMES, pl.Float32) | dict.fromkeys(TOKENS, pl.String)
    text = pl.scan_csv(
        f"{folder}/train.txt", has_header=False, separator="\t", quote_char=None, schema=types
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
    {"polars": with_polars, "tft": with_tft}[sys.argv[1]](*sys.argv[2:])
