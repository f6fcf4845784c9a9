"""Packs the running code for workers that install it, from a checkout or an installed copy."""

import os
import shutil
import sys
from importlib import metadata, resources

import setuptools

PACKAGES = ("pipeline", "schemas")
# Workers get the launcher's own versions of what the tasks import, since they exchange its files.
LIBRARIES = (
    "backports.zstd",
    "boto3",
    "filelock",
    "google-cloud-storage",
    "isal",
    "pandas",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "tensorflow",
    "tensorflow-transform",
    "tqdm",
)


def source_package(folder: str) -> str:
    """Writes a source distribution into `folder`, and returns its path."""
    root = os.path.join(folder, "beamctr_worker")
    for package in PACKAGES:
        shutil.copytree(
            str(resources.files(package)),
            os.path.join(root, package),
            ignore=shutil.ignore_patterns("__pycache__"),
            dirs_exist_ok=True,
        )
    arguments = {
        "name": "beamctr_worker",
        "version": "0",
        "packages": setuptools.find_packages(root),
        "package_data": {"": ["*.yaml", "*/*.yaml"]},
        "install_requires": [f"{name}=={metadata.version(name)}" for name in _installed()],
    }
    with open(os.path.join(root, "setup.py"), "w", encoding="utf-8") as file:
        file.write(f"from setuptools import setup\n\nsetup(**{arguments!r})\n")
    return shutil.make_archive(root, "gztar", folder, "beamctr_worker")


def _installed() -> list[str]:
    return [name for name in LIBRARIES if name != "backports.zstd" or sys.version_info < (3, 14)]
