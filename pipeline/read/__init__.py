"""The read stage: from tables in any form to staged chunks of typed rows."""
