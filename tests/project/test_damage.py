"""Stored files are synced and verified, and recovery falls back to the last whole state."""

import itertools
import os
import shutil

import numpy as np
import pytest

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.read.job import Staging
from pipeline.scoring import score
from pipeline.write.job import Encoding
from schemas.errors import UserError
from tests import logs
from trainer.evaluation import evaluate
from trainer.models.fm import FM
from trainer.models.lr import LR
from trainer.train import train
from trainer.training import checkpoints
from trainer.training.run_folder import RunFolder

QUICK = {"epochs": 1, "batch_size": 100, "checkpoint_rows": 1000}


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    digits = [at for at, byte in enumerate(content) if chr(byte) in "2345"] or [0]
    content[digits[len(digits) // 2]] ^= 1
    path.write_bytes(content)


def prepare_shop(shop, folder, **options):
    return prepare(shop.log, folder, schema=shop.schema, min_count=3, oov_buckets=2, **options)


def interrupt(monkeypatch, owner, method, calls, job):
    """Runs a job until so many calls of a method have ended."""
    original, left = getattr(owner, method), iter(range(calls - 1))

    def mortal(*arguments):
        result = original(*arguments)
        if next(left, None) is None:
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(owner, method, mortal)
        job()


@pytest.mark.parametrize(
    "name",
    [
        "assets/vocabulary",
        "saved_model.pb",
        "variables/variables.data-00000-of-00001",
        "assets.extra/manifest.json",
    ],
)
def test_an_export_with_a_flipped_bit_scores_nothing(shop, tmp_path, name):
    run = shutil.copytree(shop.run, tmp_path / "run")
    flip_a_bit(run / "export/1" / name)
    for use in (
        Predictor,
        lambda run: evaluate(run, shop.data),
        lambda run: score(run, shop.log, tmp_path / "s"),
    ):
        with pytest.raises(UserError, match=f"{name} is .*damaged"):
            use(run)


@pytest.mark.parametrize(
    "name", ["transform_fn/assets/vocabulary", "transform_fn/saved_model.pb", "manifest.json"]
)
def test_a_damaged_prepared_folder_is_neither_trained_on_nor_extended(shop, tmp_path, name):
    data = shutil.copytree(shop.data, tmp_path / "data")
    flip_a_bit(data / name)
    with pytest.raises(UserError, match=f"{name} is .*damaged"):
        train(data, tmp_path / "run")
    with pytest.raises(UserError, match=f"{name} is .*damaged"):
        prepare(shop.log, tmp_path / "later", extend=data)


@pytest.fixture(scope="module")
def unbroken(shop, tmp_path_factory):
    train(shop.data, folder := tmp_path_factory.mktemp("unbroken"), model="lr", **QUICK)
    return logs.weights(folder)


@pytest.mark.parametrize(
    ("pattern", "step"),
    [
        ("checkpoints/step-000000020.npz", 10),
        (".beamctr/files.json", 20),
        (".beamctr/work/*/attempt", 20),
    ],
)
def test_a_run_resumes_past_a_file_that_a_power_cut_has_emptied(
    shop, unbroken, tmp_path, monkeypatch, caplog, pattern, step
):
    def job():
        train(shop.data, tmp_path, model="lr", **QUICK)

    interrupt(monkeypatch, RunFolder, "save_checkpoint", 2, job)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(b"")
    with caplog.at_level("INFO", "beamctr"):
        job()
    assert f"Resuming from step {step}" in caplog.text
    assert all(
        np.array_equal(values, unbroken[name]) for name, values in logs.weights(tmp_path).items()
    )


@pytest.mark.parametrize(
    "pattern",
    ["scratch/numbers/*", "scratch/results/read/*", "draft/train/*", "draft/transform_fn/assets/*"],
)
def test_a_prepare_starts_afresh_if_its_unfinished_work_is_damaged(
    shop, tmp_path, monkeypatch, pattern
):
    interrupt(monkeypatch, Encoding, "run", 1, lambda: prepare_shop(shop, tmp_path))
    next(tmp_path.glob(f".beamctr/work/*/{pattern}")).write_bytes(b"")
    prepare_shop(shop, tmp_path)
    for name in "train/part-00000.tfrecord", "transform_fn/assets/vocabulary":
        assert (tmp_path / name).read_bytes() == (shop.data / name).read_bytes()


def test_an_emptied_chunk_is_read_again(shop, tmp_path, monkeypatch):
    interrupt(monkeypatch, Staging, "run", 1, lambda: prepare_shop(shop, tmp_path))
    next(tmp_path.glob(".beamctr/work/*/scratch/chunks/*")).write_bytes(b"")
    assert prepare_shop(shop, tmp_path).rows["train"] == 3200


@pytest.mark.parametrize("emptied", ["metrics.json", ".beamctr/files.json", None])
@pytest.mark.parametrize("copied_without_ledger", [False, True])
def test_overwriting_works_on_a_damaged_run_and_spares_the_users_files(
    shop, tmp_path, emptied, copied_without_ledger
):
    run = shutil.copytree(shop.run, tmp_path / "run")
    shutil.copytree(run / "export/1", run / "export/7")
    (run / "checkpoints/notes.txt").write_text("mine")
    if emptied:
        (run / emptied).write_bytes(b"")
    if copied_without_ledger:
        shutil.rmtree(run / ".beamctr")
    assert train(shop.data, run, model="lr", overwrite=True, epochs=0).export == "export/8"
    assert logs.snapshot(run / "export/7") == logs.snapshot(shop.run / "export/1")
    assert (run / "checkpoints/notes.txt").read_text() == "mine"


def test_no_flipped_bit_in_a_checkpoints_index_is_more_than_damage(shop, tmp_path):
    whole = next(shop.run.glob("checkpoints/*")).read_bytes()
    expected = checkpoints.whole_state(str(logs.save(tmp_path, whole)))
    for at, bit in itertools.product(range(1, 100), [1, 128]):
        content = bytearray(whole)
        content[-at] ^= bit
        assert checkpoints.whole_state(str(logs.save(tmp_path, bytes(content)))) in (None, expected)


def test_every_file_and_folder_is_synced_before_the_marker_appears(shop, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync

    def recording(descriptor):
        if not (tmp_path / "manifest.json").exists():
            synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", recording)
    prepare_shop(shop, tmp_path)
    published = [path for path in tmp_path.rglob("*") if ".beamctr" not in path.parts]
    assert [path for path in published if path.stat().st_ino not in synced] == []


def test_one_lambda_does_not_resume_anothers_checkpoints(shop, tmp_path, monkeypatch):
    class Doubled(FM):
        def call(self, features):
            return 2 * super().call(features)

    first, second = (lambda config: FM(config)), (lambda config: Doubled(config))
    interrupt(
        monkeypatch,
        RunFolder,
        "save_checkpoint",
        2,
        lambda: train(shop.data, tmp_path, model=first, **QUICK),
    )
    with pytest.raises(UserError, match="unfinished run with another config, model or data"):
        train(shop.data, tmp_path, model=second, **QUICK)
    assert train(shop.data, tmp_path, model=first, **QUICK).steps == 32


def test_a_refused_run_leaves_its_folder_free(shop, tmp_path):
    with pytest.raises(UserError, match="is of another model"):
        train(shop.data, tmp_path / "run", warm_start=shop.run, dimension=5)
    assert not (tmp_path / "run").exists()


def test_brackets_in_a_path_are_plain_characters(shop, tmp_path):
    folder = tmp_path / "day [1]"
    log = logs.save(folder, shop.log.read_text(), "logs [a]/log*.csv")
    prepare(log.parent, folder / "data", schema=shop.schema)
    run = train(folder / "data", folder / "run", model=LR, **QUICK)
    score(folder / "run", log, folder / "scores [1].csv")
    assert evaluate(folder / "run", folder / "data")["auc"] == pytest.approx(run.test["auc"])
    assert len(Predictor(folder / "run").predict(shop.frame)) == 4000


def test_a_warm_start_refuses_an_emptied_config(shop, tmp_path):
    run = shutil.copytree(shop.run, tmp_path / "run")
    (run / "config.yaml").write_text("")
    with pytest.raises(UserError, match=r"config\.yaml is damaged"):
        train(shop.data, tmp_path / "later", warm_start=run)
