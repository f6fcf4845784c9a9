"""Decides what a call of `train` does: one run, or a search."""

import dataclasses
from typing import Any, Self

from schemas.files.output import HOME
from schemas.files.work import jobs
from schemas.format.document import fingerprint
from trainer.config import Config, merge
from trainer.data import Data
from trainer.heads.head import clicks_of
from trainer.search import ladder
from trainer.training import setup, version_1
from trainer.training.session import Session

FEWEST_OF_A_CLASS = 250  # With fewer clicks or others, validation cannot tell settings apart.
MOST_CELLS = 50_000_000  # With more ids and numbers in its training rows, a log gets one short run.


def choosing_rows(data: Data) -> Data | None:
    """The data with rows to choose on, its own or some held out, if it is worth a search."""
    if data.rows("train") * data.manifest.layout.row_cells > MOST_CELLS:
        return None
    split = "valid" if data.rows("valid") else "train"
    chosen = data if split == "valid" else data.holding_out()
    rate = clicks_of(data.manifest, split).rows / data.rows(split)
    return chosen if min(rate, 1 - rate) * chosen.rows("valid") >= FEWEST_OF_A_CLASS else None


@dataclasses.dataclass(frozen=True)
class Plan:
    """`job` names its unfinished work, and a search is made on `rows`, if there are any."""

    given: dict[str, Any]
    job: str
    rows: Data | None

    @classmethod
    def make(
        cls, session: Session, folder: str, name: str | None, settings: dict[str, Any]
    ) -> Self:
        """For `settings`, over those of the configuration `name`."""
        data, earlier, factory = session.data, session.earlier, session.factory

        def job_of(config: Config) -> str:
            return setup.job_name(config, data, earlier, factory)

        # An unfinished run of format version 1 goes on as it was, with no search.
        then = merge(version_1.NAMED_CONFIGS.get(name, {}), settings)
        then = {"oov_rate": 0} | setup.given_settings(name, then, earlier, adapting=False)
        if (job := job_of(session.configure(then))) in jobs(f"{folder}/{HOME}"):
            return cls(then, job, None)

        given = setup.given_settings(name, settings, earlier)
        first = session.configure(given)
        if "epochs" in given or earlier or not (rows := choosing_rows(data)):
            return cls(given, f"{job_of(first)}-once", None)
        # A setting that is given at its default value changes only the later trials.
        longer = session.configure(given, ladder.longer_run(first, rows, strength=1, epochs=1))
        digest = factory and setup.network(data, first, session.team, factory).digest()
        return cls(given, fingerprint(job_of(first), job_of(longer), digest), rows)
