"""The server's settings and limits."""

from pydantic import Field, PositiveFloat, PositiveInt

from schemas.validation import Settings

TOKEN_VARIABLE = "BEAMCTR_TOKEN"


class Options(Settings):
    name: str = Field("model", pattern=r"^[\w.-]+$", description="the model's name in URLs")
    host: str = Field(
        "127.0.0.1",
        min_length=1,
        description=f"any but loopback needs a token in ${TOKEN_VARIABLE}",
    )
    port: int = Field(8501, ge=0, le=65_535, description="0 takes a free one")
    max_rows: PositiveInt = Field(10_000, description="the most rows in a request")
    max_body_bytes: PositiveInt = Field(16 << 20, description="the largest request")
    max_queue: PositiveInt = Field(1024, description="the most requests that may wait")
    poll_seconds: PositiveFloat = Field(1, description="how often to look for a new version")
    observe: bool = False
