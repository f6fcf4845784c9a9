"""How a cell's text becomes a token. Arrow applies the rule to files, and the export to requests.

Spaces around a token are dropped, and so is the `.0` that a DataFrame adds to whole numbers.
Booleans, which every tool spells its own way, are put in lower case.
"""

SPACES = " \t\r\n\v\f\u00a0"
BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
WHOLE_FLOAT = r"^(-?\d+)\.0$"  # Replaced by its group.
