"""Beam's job server for Spark or Flink: a Java process that lasts no longer than the launcher."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import time
import weakref
from importlib import resources
from typing import Any

from apache_beam.options import pipeline_options as flags
from apache_beam.utils.subprocess_server import JavaJarServer

from schemas.errors import UserError
from schemas.files import storage
from schemas.terminal.progress import log

# Ctrl-C reaches a terminal's whole group of processes, and the server must outlive it to cancel
# its job. It ends when its standard input closes, as happens however the launcher ends.
_GUARD = 'trap "" INT; exec 3<&0; (read -r _ <&3; kill $$) & exec "$@"'
STOP_SECONDS = 30


class JobServer:
    """`launcher` is Beam's class that knows the jar and the command for the runner `name`."""

    def __init__(
        self, name: str, launcher: Any, options: flags.PipelineOptions, folder: str
    ) -> None:
        settings = options.view_as(flags.JobServerOptions)
        if not shutil.which(settings.job_server_java_launcher):
            raise UserError(f"{name.title()}Runner needs Java, and found no `java` on the PATH")
        settings.artifacts_dir = settings.artifacts_dir or os.path.join(folder, "artifacts")
        _fetch(name, launcher(options), settings.jar_cache_dir)
        command, self.endpoint = launcher(options).subprocess_cmd_and_endpoint()
        path = os.path.join(folder, "job-server.log")
        with open(path, "wb") as file:
            output = None if os.environ.get("BEAMCTR_VERBOSE") else file
            arguments = ["sh", "-c", _GUARD, "sh", *map(str, command)]
            process = subprocess.Popen(
                arguments, stdin=subprocess.PIPE, stdout=output, stderr=output
            )
        self.stop = weakref.finalize(self, _stop, process)
        while not _listens(int(self.endpoint.rpartition(":")[2])):
            if process.poll() is not None:
                said = storage.read(path).decode(errors="replace").strip()[:400]
                raise UserError(f"the {name.title()} job server did not start: {said}")
            time.sleep(0.1)


def _fetch(name: str, launcher: Any, cache: str | None) -> None:
    """Downloads the jar to where Beam looks for it. Beam's own download can hang for ever."""
    try:
        jar = launcher.path_to_jar()
        cached = os.path.join(cache or JavaJarServer.JAR_CACHE, os.path.basename(jar))
        if storage.scheme(jar) and not os.path.exists(cached):
            log.info("Downloading the %s job server", name.title())
            storage.copy(jar, cached)
    except (OSError, RuntimeError, UserError, ValueError) as error:
        recipe = shlex.quote(str(resources.files("pipeline.runners") / "job_server.xml"))
        raise UserError(
            f"found no {name.title()} job server ({str(error).split('. ')[0]}). Name its jar with "
            f"--{name}_job_server_jar, or build one with Maven:\n"
            f'  mvn -f {recipe} -P {name} -Dinto="$PWD/{name}"\n'
            f"and pass --{name}_job_server_jar={name}/job-server.jar"
        ) from None


def _listens(port: int) -> bool:
    with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.communicate(timeout=STOP_SECONDS)  # This closes its standard input.
    except subprocess.TimeoutExpired:
        process.kill()
