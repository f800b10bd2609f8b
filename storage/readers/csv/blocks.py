"""Cutting CSV bytes between rows, never inside a quoted cell.

Whether a position lies inside quotes can be decided by looking back from it. Take each unbroken
run of quote characters:

- an even run changes nothing: it is escaped quotes, or an empty cell;
- an odd run that follows a delimiter or line break opens a cell if none is open, else closes it;
- any other odd run either closes a cell or is a literal in an unquoted one, such as 5" pipe.
  Either way no cell is open after it, whatever came before.

So the search ends at the nearest run of the last kind, usually in the same row. This lets a task
start in the middle of a file. Where it finds MAX_ROW_BYTES without an odd run, it takes them to
lie outside quotes. If they do not, the task before it ends in an open cell and refuses the file.
"""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from outsift.storage.errors import InputError
from outsift.storage.readers.files import decompressed, open_file, suffixes

MAX_ROW_BYTES = 1 << 20
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'
    escape: str | None = None
    padded: bool = False  # Spaces stand between a delimiter and an opening quote.


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[tuple[Callable[[int], bytes], IO[bytes]]]:
    """A function that reads the text as UTF-8 bytes, and the file beneath it."""
    try:
        with open_file(path) as file:
            stream = decompressed(file, suffixes(path)[1])
            if is_utf8(encoding):
                yield stream.read, file
            else:
                text = io.TextIOWrapper(stream, encoding, newline="")
                yield (lambda size: text.read(size).encode()), file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding with --encoding, such as cp1252 "
            "(Excel on Windows) or utf-16 (Excel's Unicode text)."
        ) from error


def blocks(read: Callable[[int], bytes], size: float, dialect: Dialect) -> Iterator[bytes]:
    """The next `size` bytes, which start at a row, in blocks of whole rows."""
    rest = b""
    while size > 0 and (fresh := read(int(min(BLOCK_BYTES, size)))):
        size -= len(fresh)
        data = rest + fresh
        end, _ = last_row_end(data, dialect)
        if end:
            yield data[:end]
        rest = data[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise too_long()
    if rest and not last_row_end(rest + b"\n", dialect)[0]:
        start = rest[:60].decode(errors="replace")
        raise ValueError(f"a quote is never closed, or too late, in the row that starts {start!r}")
    if rest:
        yield rest + b"\n"


def too_long() -> ValueError:
    return ValueError(f"a row is longer than {MAX_ROW_BYTES >> 20} MiB, or a quote is never closed")


def row_start(file: IO[bytes], offset: int, first_row: int, dialect: Dialect) -> int:
    """The last start of a row at or before a byte offset."""
    reach = 3 * MAX_ROW_BYTES
    while offset > first_row:
        start = max(offset - reach, first_row)
        file.seek(start)
        window = file.read(offset - start)
        if len(window) - _line_end(window, len(window)) > 2 * MAX_ROW_BYTES:
            raise too_long()
        end, certain = last_row_end(window, dialect)
        if certain or start == first_row:
            return start + end
        reach *= 4
    return first_row


def last_row_end(data: bytes, dialect: Dialect) -> tuple[int, bool]:
    """Where the last whole row ends (0 if none does), assuming that the data starts at a row.

    Also returns whether the answer holds without that assumption.
    """
    if dialect.escape:
        data = re.sub(re.escape(dialect.escape.encode()) + b".", b"__", data, flags=re.S)
    end = _line_end(data, len(data))
    while end:
        changes, certain = _quote_changes(data, end, dialect)
        if len(changes) % 2 == 0:
            return end, certain
        end = _line_end(data, changes[0])
    return 0, False


def _line_end(data: bytes, before: int) -> int:
    newline = data.rfind(b"\n", 0, before)
    return max(newline, data.rfind(b"\r", newline + 1, before)) + 1


def _quote_changes(data: bytes, end: int, dialect: Dialect) -> tuple[list[int], bool]:
    """Going back from `end`, the quotes that open or close a cell, up to a known state."""
    quote, cell_starts = ord(dialect.quote), dialect.delimiter.encode() + b"\r\n"
    changes: list[int] = []
    position = end
    while (last := data.rfind(quote, 0, position)) >= 0:
        position = last
        while position and data[position - 1] == quote:
            position -= 1
        if (last - position) % 2:
            continue
        before = position
        while dialect.padded and before and data[before - 1] == ord(" "):
            before -= 1
        if before and data[before - 1] not in cell_starts:
            return changes, True
        changes.append(position)
        end = position
    return changes, end > MAX_ROW_BYTES
