import shutil

import pandas as pd
import pytest

import beamctr
from schemas.settings import read_config
from tests import logs
from trainer.config import Config
from trainer.models import MODELS
from trainer.search import space

FIXED = {"model": "fm", "batch_size": 512, "epochs": 2}


def test_a_resumed_study_is_an_unbroken_one_and_its_config_trains_its_best_trial(shop, tmp_path):
    data = shutil.copytree(shop.data, tmp_path / "data")
    shutil.rmtree(data / "test")  # It never looks at them.
    (tmp_path / "space.yaml").write_text(
        "dimension: [2, 3]\nwide_optimizer.rate: null\noov_rate: {low: 0, high: 0.1}"
    )
    options = FIXED | {"space": tmp_path / "space.yaml"}
    unbroken = beamctr.tune(data, tmp_path / "one", trials=3, **options)
    beamctr.tune(data, tmp_path / "two", minutes=1e-6, **options)
    assert len(pd.read_csv(tmp_path / "two/trials.csv")) == 1
    flags = "--model", "fm", "--batch_size", 512, "--epochs", 2, "--space", tmp_path / "space.yaml"
    done = logs.run(
        "-m", "beamctr", "tune", "--data", data, "--output", tmp_path / "two", "--trials", 3, *flags
    )
    assert "is best" in done.stdout, done.stderr
    one, two = (
        pd.read_csv(tmp_path / name / "trials.csv").drop(columns="seconds")
        for name in ("one", "two")
    )
    pd.testing.assert_frame_equal(one, two, atol=1e-5)
    assert set(one["dimension"]) <= {2, 3}
    assert {"epochs", "hidden", "wide_optimizer.rate"}.isdisjoint(one)
    assert one["log loss"].min() == unbroken.best.logloss
    assert (
        float(read_config(str(tmp_path / "one/config.yaml"))["oov_rate"])
        == unbroken.best.settings["oov_rate"]
    )
    run = beamctr.train(shop.data, tmp_path / "run", config=tmp_path / "one/config.yaml")
    assert run.valid["logloss"] == pytest.approx(unbroken.best.logloss, abs=1e-5)
    with pytest.raises(beamctr.UserError, match="other data, settings or space"):
        beamctr.tune(data, tmp_path / "one", trials=4, **FIXED)


def test_a_trial_that_lags_is_pruned_and_one_that_diverges_is_passed_over(shop, tmp_path):
    fixed = FIXED | {
        "model": "lr",
        "wide_optimizer": {"table_l2": 0},
        "dense_optimizer": {"rate": 0.001},
    }

    def tuned(rates, trials):
        (tmp_path / "space.yaml").write_text(f"wide_optimizer.rate: {rates}")
        options = {"trials": trials, "space": tmp_path / "space.yaml", "overwrite": True}
        return beamctr.tune(shop.data, tmp_path / "out", **options, **fixed)

    found = tuned("{low: 0.001, high: 0.1, log: true}", 10)
    rates = {
        state: [one.settings["wide_optimizer.rate"] for one in found.trials if one.state == state]
        for state in ("pruned", "complete")
    }
    assert (
        max(rates["pruned"]) < max(rates["complete"]) == found.best.settings["wide_optimizer.rate"]
    )
    with pytest.raises(beamctr.UserError, match="every trial diverged"):
        tuned("[1e9]", 2)
    assert pd.read_csv(tmp_path / "out/trials.csv")["state"].tolist() == ["diverged"] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dimenson: [4]", "did you mean 'dimension'"),
        ("dropout: {low: 0, high: 1.5}", "dropout"),
        ("dropout: {low: 0, high: 0.5, log: true}", "above 0 on a log scale"),
        ("dropout: 0.1", "takes a list of choices"),
        ("cross_layers: {low: 1, high: 3}", "valid integer"),
    ],
)
def test_a_mistake_in_a_space_is_named_before_any_trial(shop, tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(beamctr.UserError, match=message):
        beamctr.tune(shop.data, tmp_path / "out", space=tmp_path / "space.yaml")
    assert not (tmp_path / "out").exists()


def test_a_runs_config_is_not_replaced(shop):
    with pytest.raises(beamctr.UserError, match=r"config\.yaml is in the way"):
        beamctr.tune(shop.data, shop.run, overwrite=True)


@pytest.mark.parametrize("model", MODELS)
def test_each_models_space_holds_only_settings_that_it_takes(model):
    ranges = space.of_model(Config.resolve({"model": model}, ""), None, {})
    configs = [Config.resolve({"model": model}, "", changes=one) for one in space.extremes(ranges)]
    assert all(key.split(".")[0] in configs[0].to_dict() for key in ranges)
    assert ("dimension" in ranges) == (model != "lr")
