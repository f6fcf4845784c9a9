"""Answers requests over HTTP, as TensorFlow Serving does, and follows new versions."""

import os

from beamctr.server.options import Options
from schemas.format.run import Run, find_export
from schemas.terminal import command


def main(name: str) -> None:
    parser = command.Parser(name, __doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--run", help="a run's folder, an export, or a folder of versions")
    source.add_argument("--store", help="a store of `beamctr update`")
    keys = parser.add_settings(Options)
    parser.add_argument("--observe", action="store_true", help="let clients add events")
    flags = parser.parse_args()
    options = Options.parse(command.given(flags, [*keys, "observe"]), "flags")
    find_export(Run.locate(flags.run or flags.store))
    # A request's ops are so small that handing them to other threads takes longer than they do.
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "-1")

    from beamctr.server.listening import serve

    serve(flags.run or flags.store, options)
