import ast
import re
import shutil
import subprocess
import sys

import pytest

from tests import logs

COMMANDS = [
    "pipeline.run",
    "pipeline.score",
    "pipeline.sample",
    "trainer.run",
    "trainer.evaluate",
    "schemas.infer",
]
FORBIDDEN = {
    "schemas": {"pipeline", "trainer", "apache_beam", "tensorflow_transform"},
    "pipeline": {"trainer"},
    "trainer": {"pipeline", "apache_beam", "tensorflow_transform", "tfx_bsl"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_packages_keep_to_the_import_rule(package):
    nodes = [
        node
        for path in (logs.ROOT / package).rglob("*.py")
        if path != logs.ROOT / "schemas/infer.py"
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert not {name.split(".")[0] for name in names} & FORBIDDEN[package]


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
        logs.ROOT, source, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info")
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
    commands = re.findall(
        r"^python (-m [^#\n]*)", (logs.ROOT / "README.md").read_text(), re.MULTILINE
    )
    assert len(commands) >= 4
    for command in ["-m pipeline.sample --rows 3000 --output dac.tar.gz", *commands]:
        done = logs.run(*command.split(), cwd=tmp_path, env={"PYTHONPATH": str(site)})
        assert done.returncode == 0, done.stderr
        assert not re.search(r"WARNING|[IWE]0000|Warning|cuda", done.stderr)
    assert len((tmp_path / "out/scores.csv").read_text().splitlines()) == 1 + round(3000 * 0.1318)
