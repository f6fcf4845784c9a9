"""Publishes one of a store's earlier versions again."""

from beamctr.store.rolling_back import rollback
from schemas.terminal import command


def main(name: str) -> None:
    parser = command.Parser(name, __doc__)
    parser.add_argument("--store", required=True, help="the folder of the model's versions")
    parser.add_argument("--to", type=int, help="a version (default: the live one's parent)")
    flags = parser.parse_args()
    version = rollback(flags.store, flags.to)
    print(
        f"{flags.store}/versions/{version.number} is live, with the model of version {version.run}"
    )
    print("The files that this undoes are held until `beamctr update --retry`")
