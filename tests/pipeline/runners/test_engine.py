"""What can be checked of the cluster runners without a cluster."""

import subprocess
import sys

import apache_beam as beam
import numpy as np
import pytest

from pipeline.prepare import prepare
from pipeline.runners import dataflow
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.scoring import score
from schemas.errors import UserError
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
            "s3://b/out",
            "gs:// or a shared mount",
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
