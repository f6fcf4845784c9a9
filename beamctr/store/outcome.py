"""What a call of `update` did."""

import dataclasses

from schemas.format.ledger import Refusal
from schemas.format.run import Run


@dataclasses.dataclass
class Update:
    """`version` is the one that it published, from `files`."""

    version: int | None = None
    files: list[str] = dataclasses.field(default_factory=list)
    refusals: list[Refusal] = dataclasses.field(default_factory=list)
    held: list[str] = dataclasses.field(
        default_factory=list
    )  # From earlier refusals and rollbacks.
    waiting: dict[str, str] = dataclasses.field(default_factory=dict)  # Files, and what for.
    copies: list[str] = dataclasses.field(default_factory=list)
    run: Run | None = None
    checks: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
