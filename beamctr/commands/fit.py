"""Takes a log to an exported model: drafts a schema, shows and saves it, prepares and trains."""

from pipeline import flags
from schemas.settings import DataSettings
from schemas.terminal import command
from trainer.config import Config, assignments, merge
from trainer.report import metric_rows


def main(name: str) -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("log", nargs="+", help="files, folders or globs")
    add("--label", help="the label's name or, without a header, its number from 1")
    add("--positive", nargs="+", default=[], help="the label's values that are clicks")
    add("--schema", help="a bundled schema or a YAML file, in place of a draft")
    add("--output", default="out/model", help="the run's folder (default: %(default)s)")
    add("--valid_input", nargs="+", action="extend", default=[], help="ready-made validation rows")
    add("--test_input", nargs="+", action="extend", default=[], help="ready-made test rows")
    add(
        "--encoding", default="utf-8", help="of the text that a schema is drafted for (%(default)s)"
    )
    add("--config", help="a named configuration or a YAML file")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="any setting")
    keys = parser.add_settings(Config) + parser.add_settings(DataSettings, but=("schema", "seed"))
    add("--overwrite", action="store_true", help="replace a finished run")
    ours, beam_flags = flags.parse(parser)
    options = "label positive schema output valid_input test_input encoding config overwrite"
    settings = merge(assignments(ours.set), command.given(ours, keys + options.split()))

    from beamctr.fitting import fit_folder

    run = fit_folder(ours.log, beam_flags=beam_flags, progress=True, **settings)
    print(metric_rows.trained(run, ours.output))
