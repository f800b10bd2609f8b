"""What can be said of a row. The numbers are part of the run format."""

from enum import IntEnum


class Kind(IntEnum):
    # Rows that have a point in the search space. One that is flagged is isolated or in a clump.
    ISOLATED = 0
    CLUMP = 1
    # Faults: a cell condemns its row, which is flagged without a search and is no one's neighbour.
    PLACEHOLDER = 2  # a value such as -999 that stands for "unknown"
    EXCEPTION = 3  # another value in a column that has only one
    INVALID = 4  # no finite number: an infinity, or a stray word
    # Neither searched nor flagged.
    UNSCORED = 5


# What the encoder says of a row that has a point. NumPy compares bytes with a plain int sooner.
SEARCHED = int(Kind.ISOLATED)
