import re
import shutil
import subprocess
import sys

import pytest

from beamctr.__main__ import COMMANDS as FRONT_DOOR
from tests import logs

COMMANDS = [
    "pipeline.run",
    "pipeline.score",
    "pipeline.sample",
    "trainer.run",
    "trainer.evaluate",
    "schemas.infer",
]


@pytest.mark.parametrize("module", COMMANDS)
def test_help_imports_no_heavy_library(module):
    done = logs.run("-c", f"import sys, {module}; print(*sys.modules)")
    assert not {"tensorflow", "apache_beam", "pandas", "keras"} & set(done.stdout.split())
    assert logs.run("-m", module, "--help").stdout.startswith(f"usage: python -m {module}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pipeline.run --min_cuont 3", "did you mean '--min_count'"),
        ("pipeline.run --split tiem", "did you mean 'time'"),
        ("pipeline.run --keep_negatives 2", "keep_negatives"),
        ("pipeline.run --schema critoe", "neither a file nor one of adult"),
        ("pipeline.run log.csv", "files go after --input"),
        ("pipeline.run --input absent.csv", "no file matches"),
        ("pipeline.score --run absent --input x", "is not a finished run"),
        ("trainer.run --model deep_fm", "did you mean 'deepfm'"),
        ("trainer.run --set dimensoin=8", "did you mean 'dimension'"),
        ("trainer.run --data absent", "is not a finished prepared folder"),
        ("beamctr trian", "did you mean 'train'"),
        ("beamctr fit log.csv", "give either the label"),
        ("beamctr fit log.csv --label y --set dimensoin=8", "did you mean 'dimension'"),
        ("beamctr prepare --split tiem", "did you mean 'time'"),
        ("schemas.infer absent.csv --label y", "no file matches"),
    ],
)
def test_a_mistake_is_one_line_and_status_two(arguments, message, tmp_path):
    done = logs.run("-m", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_readmes_commands_run_from_an_installed_copy(tmp_path, origin):
    """On a small synthetic archive in place of Criteo's, away from the source tree."""
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        logs.ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "out", "build", "tests", "*.egg-info"),
    )
    pip, alone = [sys.executable, "-m", "pip", "-q"], ["--no-deps", "--no-build-isolation"]
    if origin == "wheel":
        subprocess.run([*pip, "wheel", *alone, "-w", tmp_path, source], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]:
            subprocess.run([*git, *step], check=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", *alone, "--target", site, package], check=True)
    readme = (logs.ROOT / "README.md").read_text()
    commands = re.findall(r"^(?:python |(?=beamctr [a-z]+ .*--))([^#\n]*)", readme, re.MULTILINE)
    assert len(commands) >= 5
    commands = commands if origin == "wheel" else commands[:1]  # Both hold the same files.
    logs.shop_rows(500).to_csv(tmp_path / "clicks.csv", index=False)
    for command in ["beamctr sample --rows 3000 --output dac.tar.gz", *commands]:
        first, *rest = command.split()
        done = logs.run(
            site / "bin/beamctr" if first == "beamctr" else first,
            *rest,
            cwd=tmp_path,
            env={"PYTHONPATH": str(site)},
        )
        assert done.returncode == 0, done.stderr
        assert not re.search(r"WARNING|[IWE]0000|Warning|cuda", done.stderr)
    if origin == "wheel":
        scores = (tmp_path / "out/scores.csv").read_text()
        assert len(scores.splitlines()) == 1 + round(3000 * 0.1318)
    assert (tmp_path / "out/model/export/1/saved_model.pb").exists()


def test_the_front_door_lists_its_commands_and_each_has_help_without_a_heavy_library():
    listed = logs.run("-m", "beamctr", "--help").stdout
    for name in FRONT_DOOR:
        done = logs.run("-m", "beamctr", name, "--help")
        assert f"  {name} " in listed
        assert done.stdout.startswith(f"usage: beamctr {name}")
    modules = ", ".join(module for module, _ in FRONT_DOOR.values())
    loaded = logs.run("-c", f"import sys, beamctr, {modules}; print(*sys.modules)").stdout.split()
    assert not {"tensorflow", "apache_beam", "pandas", "pyarrow", "keras"} & set(loaded)


def test_an_error_of_our_own_is_not_blamed_on_the_user():
    code = "import os; from schemas.terminal import command; command.run(lambda: os.close(999))"
    done = logs.run("-c", code)
    assert (done.returncode, "failed unexpectedly" in done.stderr) == (1, True)
