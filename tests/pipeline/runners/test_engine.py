"""What can be checked of the cluster runners without a cluster."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import apache_beam as beam
import numpy as np
import pytest

from pipeline.columns.wanted import Wanted
from pipeline.fit.counting import Counting
from pipeline.fit.job import fit
from pipeline.inputs.sources import Source
from pipeline.prepare import prepare
from pipeline.read.blocks import Reader
from pipeline.read.chunk import Chunk
from pipeline.read.job import Staging
from pipeline.runners import dataflow
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.watching import wait_for
from pipeline.scoring import score
from pipeline.scoring.tasks import Scoring
from pipeline.split.assign import Splitter
from pipeline.split.job import plan
from pipeline.write.job import Encoding
from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.format.formats import UNDECIDED
from schemas.format.layout import Layout
from schemas.settings import DataSettings
from tests import logs

DATAFLOW = [
    "--runner=DataflowRunner",
    "--project=test",
    "--region=us-central1",
    "--no_auth",
    "--dry_run=True",
    "--temp_location=gs://test/tmp",
]


class Rehearsal(Engine):
    """Builds each job for Dataflow, then runs it here so that the next can be built."""

    def __init__(self):
        super().__init__()
        self.dataflow, self.sizes = Engine(DATAFLOW), {}

    def execute(self, stage, job, scratch):
        pipeline = self.dataflow.pipeline(stage)
        job(pipeline)
        pipeline.run()
        self.sizes[stage] = pipeline.runner.proto_pipeline.ByteSize()
        assert pipeline.options.get_all_options()["extra_packages"][0].endswith(".tar.gz")
        super().execute(stage, job, scratch)


@pytest.fixture(autouse=True)
def no_bucket_lookup(monkeypatch):
    """Beam asks Cloud Storage about the bucket even in a dry run."""
    options = beam.options.pipeline_options.GoogleCloudOptions
    monkeypatch.setattr(options, "_warn_if_soft_delete_policy_enabled", lambda *_: None)


def test_every_job_passes_a_dataflow_dry_run_with_a_graph_that_barely_grows(shop, tmp_path):
    sizes = {}
    for columns in 26, 300:
        schema = f"label: y\ntime: t\nsplit: time\nfeatures: [categorical: c1..{columns}, numeric: n1..13]"
        (tmp_path / "schema").write_text(schema)
        names = logs.schema_of(schema).training_columns
        np.savetxt(
            tmp_path / "log", np.eye(20, len(names)), "%d", ",", header=",".join(names), comments=""
        )
        engine = Rehearsal()
        prepare(
            tmp_path / "log", tmp_path / str(columns), schema=tmp_path / "schema", engine=engine
        )
        sizes[columns] = dict(engine.sizes)
    score(shop.run, shop.log, tmp_path / "scores", top_k=1, group_by="user", engine=engine)
    assert sizes[300]["fit"] < 1.5 * sizes[26]["fit"]
    assert all(sizes[300][job] - sizes[26][job] < 200 * (300 - 26) for job in sizes[26])
    assert set(engine.sizes) == {"read", "order", "fit", "write", "score"}
    assert max(engine.sizes.values()) < 1_000_000  # Dataflow's limit is ten times this.


def test_the_shipped_package_imports_with_its_schemas_outside_the_tree(tmp_path):
    package = dataflow.source_package(str(tmp_path))
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", tmp_path / "site", package], check=True)
    code = "import pipeline.scoring, pipeline.fit.job as f, schemas.schema as s; print(f.__file__, s.Schema.load('criteo').key)"
    done = logs.run("-c", code, cwd="/", env={"PYTHONPATH": str(tmp_path / "site")})
    assert done.stdout.split() == [f"{tmp_path}/site/pipeline/fit/job.py", "Id"], done.stderr


@pytest.mark.parametrize(
    ("flags", "output", "message"),
    [
        (DATAFLOW, "/data/out", "is local, and Dataflow's workers need gs://"),
        (
            ["--runner=SparkRunner", "--spark_master_url=spark://127.0.0.1:7077"],
            "/shared/out[1]",
            "on a cluster, the output's path cannot hold",
        ),
    ],
)
def test_a_path_that_workers_cannot_use_is_refused_at_the_start(flags, output, message):
    with pytest.raises(UserError, match=message):
        Engine(flags).check_paths(output)


def test_a_local_file_that_workers_cannot_see_is_refused(tmp_path):
    engine = Engine()
    engine.local = False
    engine.check_sharing(Scratch(str(tmp_path)))
    with pytest.raises(UserError, match=r"the workers cannot see .*elsewhere"):
        engine.check_sharing(Scratch(str(tmp_path)), f"{tmp_path}/elsewhere")


@pytest.mark.parametrize(
    ("flag", "hint"),
    [("--direct_num_wrokers=2", "--direct_num_workers"), ("--runner=Drect", "DirectRunner")],
)
def test_a_mistyped_beam_flag_is_refused(flag, hint):
    with pytest.raises(UserError, match=f"did you mean '{hint}'"):
        Engine([flag])


def test_the_graphs_for_four_billion_timed_rows_are_as_small_as_for_a_few(tmp_path):
    """The stages get 33,000 described chunks, and build their jobs for Dataflow without running."""
    schema = logs.schema_of(f"{logs.SHOP_SCHEMA}time: seen")
    settings, rows, sizes = DataSettings(split="time"), 121_000, {}
    layout, times = Layout(schema, settings), np.linspace(1.7e9, 1.8e9, rows // 1024).tolist()

    class Builder(Engine):
        def run(self, stage, job, scratch, rows=None):
            pipeline = self.pipeline(stage)
            job(pipeline)
            sizes[count, stage] = pipeline.to_runner_api().ByteSize()
            raise InterruptedError

    def built(stage, *arguments):
        with pytest.raises(InterruptedError):
            stage(*arguments)

    for count in 3, 33_000:
        engine, scratch = Builder(DATAFLOW), Scratch(str(tmp_path / str(count)))
        chunks = [
            Chunk(f"read-{at}", None, rows, 0, 250_000, True, times, ties=(1, 2))
            for at in range(count)
        ]
        files = [
            Source(at, storage.File(f"gs://test/{at}.gz", 30 << 20, "1")) for at in range(count)
        ]
        splitter = Splitter(settings, layout.schema, (8, 9), rows * count, (1.78e9, 1.79e9))
        built(Staging(Reader(Wanted(schema, True), rows), scratch).run, engine, files)
        built(plan, settings, schema, (8, 9), chunks, True, engine, scratch)
        built(fit, Counting(layout, splitter, chunks, scratch, engine), engine, None, UNDECIDED, "")
        built(Encoding(layout, UNDECIDED, splitter, scratch, "", (), None).run, engine, chunks)
        built(Scoring("", scratch, ["probability"], "impression", 3, "user").run, engine, chunks)
    print(sizes)
    for stage in "read", "order", "fit", "write", "score":
        assert sizes[33_000, stage] < min(1_000_000, sizes[3, stage] + 30_000)


def test_rows_and_bad_rows_are_among_beams_metrics(shop, tmp_path):
    (tmp_path / "log.csv").write_text(shop.log.read_text() + "1,2\n3\n")
    engine = logs.Metered()
    prepare(
        tmp_path / "log.csv", tmp_path / "data", schema=shop.schema, max_bad_rows=2, engine=engine
    )
    read, _, write = engine.counters
    assert (read["rows"], read["bad_rows"], write["rows"]) == (4000, 2, 4000)


@pytest.mark.parametrize("cause", ["Ctrl-C", "SIGTERM", "lost lock"])
def test_a_clusters_job_is_cancelled_and_has_ended_before_we_go_on(cause, monkeypatch):
    cancelled, ended = threading.Event(), []

    def lost():
        raise StorageError("taken over")

    class Result:
        def wait_until_finish(self):
            time.sleep(0.2)
            if cause != "lost lock":
                os.kill(os.getpid(), signal.SIGINT if cause == "Ctrl-C" else signal.SIGTERM)
            assert cancelled.wait(30)
            time.sleep(0.2)
            ended.append(True)

    monkeypatch.setattr(
        storage, "lock_checks", {"gs://b/out": lost} if cause == "lost lock" else {}
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(StorageError if cause == "lost lock" else KeyboardInterrupt):
        wait_for(Result(), "gs://b/out/scratch", cancelled.set)
    signal.signal(signal.SIGINT, before)
    assert ended


@pytest.mark.skipif(not shutil.which("java"), reason="without Java, that is what is reported")
@pytest.mark.parametrize("runner", ["spark", "flink"])
@pytest.mark.parametrize("jar", ["absent.jar", "http://127.0.0.1:1/server.jar"])
def test_a_job_server_that_cannot_be_had_gets_a_way_to_build_one(
    runner, jar, tmp_path, monkeypatch
):
    monkeypatch.setattr("schemas.files.stores.store.PAUSES", ())
    flags = (
        f"--runner={runner}Runner",
        f"--{runner}_job_server_jar={jar}",
        f"--jar_cache_dir={tmp_path}",
    )
    with pytest.raises(UserError, match=f"--{runner}_job_server_jar, or build one") as error:
        Engine(flags).pipeline("read")
    assert os.path.isfile(re.search(rf"mvn -f (\S+) -P {runner}", str(error.value))[1])
