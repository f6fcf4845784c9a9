"""Kills, interrupts and full disks, on the real commands."""

import re
import resource
import shutil
import signal
import time

import numpy as np
import pytest

from pipeline.prepare import prepare
from schemas.errors import UserError
from schemas.format.manifest import Manifest
from schemas.format.run import Run
from tests import logs
from trainer.train import train


def stop_at(process, folder, pattern, how=signal.SIGKILL):
    while not list(folder.glob(pattern)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)
    process.send_signal(how)
    return process.communicate(timeout=60)[1]


def preparing(shop, output):
    settings = "--schema", shop.schema, "--min_count", 3, "--oov_buckets", 2
    return "-m", "pipeline.run", "--input", shop.log, "--output", output, *settings


def test_a_pipeline_killed_in_each_stage_completes_without_redoing_them(shop, tmp_path):
    results, stamps = ".beamctr/work/*/scratch/results", {}
    for point in "read-tasks", "job-read", "merge", "job-fit":
        stop_at(logs.start(*preparing(shop, tmp_path)), tmp_path, f"{results}/{point}/*.json")
        assert not logs.snapshot(tmp_path)
        assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
        stamps = {
            path: path.stat().st_mtime_ns for path in tmp_path.glob(f"{results}/[fm]*/*.json")
        }
    done = logs.run(*preparing(shop, tmp_path))
    assert done.returncode == 0
    assert ("write:" in done.stderr, "read:" in done.stderr, "fit:" in done.stderr) == (
        True,
        False,
        False,
    )
    found, unbroken = logs.snapshot(tmp_path), logs.snapshot(shop.data)
    assert set(found) == set(unbroken)
    # The graph's file holds temporary names, and the manifest holds that file's checksum.
    alike = [name for name in found if not re.search(r"transform_fn/(?!assets)|manifest", name)]
    assert all(found[name] == unbroken[name] for name in alike)
    manifests = [
        Manifest.load(str(folder)).model_dump(exclude={"checksums"})
        for folder in (tmp_path, shop.data)
    ]
    assert manifests[0] == manifests[1]


def test_an_interrupted_jobs_work_is_not_taken_for_a_changed_inputs(shop, tmp_path):
    copy = logs.Shop(shop.frame, tmp_path)
    shutil.copy(shop.log, copy.log)
    shutil.copy(shop.schema, copy.schema)
    process = logs.start(
        *preparing(copy, copy.data), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    errors = stop_at(
        process, copy.data, ".beamctr/work/*/scratch/results/fit/*.json", signal.SIGINT
    )
    assert (process.returncode, "Traceback" in errors) == (130, False)
    flipped = shop.frame.assign(clicked=1 - shop.frame["clicked"].astype(int))
    flipped.to_csv(copy.log, index=False)
    manifest = prepare(copy.log, copy.data, schema=copy.schema, min_count=3, oov_buckets=2)
    assert manifest.totals["train"].clicks == flipped["clicked"][:3200].sum()


def test_a_killed_trainer_ends_with_the_weights_of_an_unbroken_run(shop, tmp_path):
    settings = {
        "hidden": 8,
        "dropout": 0.3,
        "batch_norm": True,
        "epochs": 3,
        "batch_size": 16,
        "checkpoint_rows": 1100,
        "embedding_optimizer": {"table_l2": 0.1},
    }
    unbroken = train(shop.data, tmp_path / "unbroken", **settings)
    command = (
        "-m",
        "trainer.run",
        "--data",
        shop.data,
        "--output",
        tmp_path / "run",
        "--set",
        *(f"{k}={v}" for k, v in settings.items()),
    )
    for checkpoint in "068", "272":
        stop_at(logs.start(*command), tmp_path / "run", f"checkpoints/step-*{checkpoint}.npz")
        assert not (tmp_path / "run/metrics.json").exists()
    with pytest.raises(UserError, match="unfinished run with another config"):
        train(shop.data, tmp_path / "run", **settings | {"seed": 1})
    assert "Resuming from step" in logs.run(*command).stderr
    found, expected = logs.weights(tmp_path / "run"), logs.weights(tmp_path / "unbroken")
    assert all(np.array_equal(found[name], expected[name]) for name in expected)
    assert Run.load(str(tmp_path / "run")).test == unbroken.test


@pytest.mark.parametrize(
    ("command", "limit"), [("prepare", 100_000), ("prepare", 350_000), ("train", 20_000)]
)
def test_a_write_that_fails_is_reported_and_the_earlier_result_stays(
    shop, tmp_path, command, limit
):
    earlier = shop.data if command == "prepare" else shop.run
    shutil.copytree(earlier, tmp_path, dirs_exist_ok=True)
    training = "-m", "trainer.run", "--data", shop.data, "--output", tmp_path
    arguments = preparing(shop, tmp_path) if command == "prepare" else training
    # A limit on the size of files fails writes as a full disk does, and needs no privileges.
    done = logs.run(
        *arguments,
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert done.returncode == 2, done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"error: cannot write {tmp_path}")
    assert "Traceback" not in done.stderr
    assert logs.snapshot(tmp_path) == logs.snapshot(earlier)
