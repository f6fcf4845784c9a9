"""Prepares a click log for training: TFRecord shards, a fitted transform and a manifest."""

import os
import tempfile
import time

from pipeline import flags, summary
from schemas.format.manifest import Manifest
from schemas.settings import DataSettings, data_section
from schemas.terminal import command
from schemas.terminal.progress import log

SAMPLE_ROWS = 100_000
INPUT_HELP = {
    "input": "files, folders or globs (default: a synthetic sample)",
    "valid_input": "ready-made validation rows",
    "test_input": "ready-made test rows",
}


def main(name: str = "python -m pipeline.run") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    for flag, text in INPUT_HELP.items():
        add(f"--{flag}", nargs="+", action="extend", default=[], help=text)
    add("--output", default="out/data", help="the prepared folder (default: %(default)s)")
    add("--config", help="a named configuration or a YAML file, whose `data` section applies")
    keys = parser.add_settings(DataSettings)
    add("--reuse", metavar="PREPARED", help="encode with this folder's transform, unchanged")
    add("--extend", metavar="PREPARED", help="the same, with newly frequent tokens appended")
    add("--overwrite", action="store_true", help="replace a finished folder")
    ours, beam_flags = flags.parse(parser)
    given = command.given(ours, keys)
    DataSettings.parse(given, "flags")
    configured = data_section(ours.config)
    DataSettings.parse(configured, f"{ours.config}: data")
    settings = configured | given
    DataSettings.parse(settings, "flags").load_schema()
    if not ours.input and settings.get("schema", "criteo") != "criteo":
        parser.error("--input is needed, because the built-in sample has Criteo's columns")

    # Beam already keeps every core busy, so TensorFlow's own threads would only get in the way.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "-1")
    started = time.perf_counter()
    from pipeline.prepare import prepare
    from pipeline.runners.engine import Engine

    engine = Engine(beam_flags, progress=True)
    with tempfile.TemporaryDirectory(prefix="beamctr-") as folder:
        manifest = prepare(
            ours.input or _sample(folder),
            ours.output,
            valid_input=ours.valid_input,
            test_input=ours.test_input,
            reuse=ours.reuse,
            extend=ours.extend,
            overwrite=ours.overwrite,
            engine=engine,
            **settings,
        )
    if earlier := ours.reuse or ours.extend:
        training = Manifest.load(earlier).rates["train"]
        print(summary.drift(manifest.rates["train"], training), end="\n\n")
    print(f"Prepared {ours.output} in {time.perf_counter() - started:.0f} s")
    print(summary.prepared(manifest))


def _sample(folder: str) -> str:
    from pipeline.synthetic import archive as synthetic

    log.info("No --input, so preparing %s synthetic rows", f"{SAMPLE_ROWS:,}")
    path = os.path.join(folder, "sample.tar.gz")
    synthetic.write_archive(path, SAMPLE_ROWS)
    return path


if __name__ == "__main__":
    command.run(main)
