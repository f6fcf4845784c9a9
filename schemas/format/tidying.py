"""How a cell's text becomes a token. Arrow applies the rules to files, and the export to requests.

Spaces around a token are dropped, and so are the zeros that tools add to whole numbers and to
dates. Booleans, which every tool spells its own way, are put in lower case. A vocabulary must be
looked up by the rules that made it, so each folder names their version.
"""

NEWEST = 2

SPACES = " \t\r\n\v\f\u00a0"
BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"

_DATE, _UTC = r"\d{4}-\d\d-\d\d", r"(?:\.0+)?(?:Z|\+00:?00)?"
# For each version, a pattern and its replacement. Only text with a "." or a ":" can match.
ADDED_ZEROS = {
    1: (r"^(-?\d+)\.0$", r"\1"),
    2: (
        rf"^(?:(-?\d+)\.0+|({_DATE})[ T]00:00:00{_UTC}|({_DATE} \d\d:\d\d:\d\d){_UTC})$",
        r"\1\2\3",
    ),
}
# Whole numbers as Spark writes a double, and as R writes a round one. No digit of these is lost,
# and from version 2 on they are written out.
EXACT_SCIENTIFIC = r"^-?(?:\d\.\d+E(?:\d|1[0-4])|\d(?:\.\d{1,3})?e\+(?:0\d|1[0-4]))$"
# Arrow and TensorFlow put these letters in lower case differently, so they are replaced first.
SPECIAL_CASES = {"\u0130": "i", "\u03a3": "\u03c3", "\u03c2": "\u03c3"}

# Epoch times this large are in a unit 1,000 times smaller: 1e11 seconds lie in the year 5138.
LARGEST_SECONDS, SMALLER_UNITS = 1e11, 3
