"""The settings of a store itself."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from schemas.past import duration_or
from schemas.validation import Settings

# A new model must hold its own on the held-out rows of so many accepted updates: the fewest, and
# more while they have too few rows to tell.
FEWEST_RECENT, MOST_RECENT, RECENT_ROWS = 3, 20, 3000


class Policy(Settings):
    """A store remembers these, like its other settings, until they are given again."""

    forget_after: Annotated[str, duration_or("never")] = Field(
        "30d", description="forget the ids unseen for so long, or `never`"
    )
    keep_versions: int = Field(5, ge=2, description="the versions that stay, with their runs")
    tolerance: NonNegativeFloat = Field(
        0.01, description="the share by which the loss on recent days may rise"
    )
    settle_seconds: NonNegativeFloat = Field(
        5, description="how long a file must stay unchanged before it is taken"
    )
