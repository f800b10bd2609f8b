"""Cutting CSV bytes between rows, never inside a quoted cell.

Take each unbroken run of quote characters:

- an even run changes nothing: it is escaped quotes, or an empty cell;
- an odd run that follows a delimiter or line break opens a cell if none is open, else closes it;
- any other odd run either closes a cell or is a literal in an unquoted one, such as 5" pipe.
  Either way no cell is open after it, whatever came before.

A task that starts in the middle of a file therefore looks back only to a run of the last kind.
Where it finds MAX_ROW_BYTES without an odd run, it takes them to lie outside quotes. If they do
not, the task before it ends in an open cell and refuses the file.
"""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from outsift.storage.compression import decompressed, suffixes
from outsift.storage.errors import InputError
from outsift.storage.fs import open_file
from outsift.storage.readers.csv.dialect import MAX_ROW_BYTES, Dialect

_TAIL_BYTES = 1 << 12
QUOTE_ADVICE = "If quotes are ordinary text in this file, give --quote none"
TOO_LONG = f"a row is longer than {MAX_ROW_BYTES >> 20} MiB, or a quote is never closed"


class BadRow(ValueError):
    """Its arguments are the offset of a row in its block, and what is wrong with the row."""


def is_utf8(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try cp1252.") from None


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


def blocks(
    read: Callable[[int], bytes], size: float, step: int, dialect: Dialect, rest: bytes
) -> Iterator[bytes]:
    """`rest` and the next `size` bytes, which together start at a row, in blocks of whole rows."""
    while size > 0 and (fresh := read(int(min(step, size)))):
        size -= len(fresh)
        block, rest = _whole_rows(rest, fresh, dialect)
        if block:
            yield block
        if len(rest) > MAX_ROW_BYTES:
            raise BadRow(0, f"{TOO_LONG}. {QUOTE_ADVICE}")
    if rest and (end := last_row_end(rest + b"\n", dialect)[0]) <= len(rest):
        raise BadRow(end, f"a quote is never closed, or too late. {QUOTE_ADVICE}")
    if rest:
        yield rest + b"\n"


def _whole_rows(rest: bytes, fresh: bytes, dialect: Dialect) -> tuple[bytes, bytes]:
    """The two together, cut after the last whole row.

    The last few lines nearly always settle where that is, and then each byte is copied only once.
    """
    start, quote = fresh.rfind(b"\n", 0, -_TAIL_BYTES) + 1, dialect.quote.encode()
    end, certain = last_row_end(fresh[start:], dialect)
    if start and (certain or not quote or (quote not in rest and quote not in fresh)):
        return b"".join([rest, memoryview(fresh)[: start + end]]), fresh[start + end :]
    data = rest + fresh
    end = last_row_end(data, dialect)[0]
    return data[:end], data[end:]


def row_start(file: IO[bytes], offset: int, first_row: int, dialect: Dialect) -> int:
    """The last start of a row at or before a byte offset."""
    reach = 3 * MAX_ROW_BYTES
    while offset > first_row:
        start = max(offset - reach, first_row)
        file.seek(start)
        end, certain = last_row_end(file.read(offset - start), dialect)
        if certain or start == first_row:
            return start + end
        if not end and reach > 3 * MAX_ROW_BYTES:
            raise ValueError(TOO_LONG)
        reach *= 4
    return first_row


def last_row_end(data: bytes, dialect: Dialect) -> tuple[int, bool]:
    """Where the last whole row ends (0 if none does), assuming that the data starts at a row.

    Also returns whether the answer holds without that assumption.
    """
    opened, closed, known_from = quoted_cells(data, dialect)
    end = len(data)
    while True:
        newline = data.rfind(b"\n", 0, end)
        end = max(newline, data.rfind(b"\r", newline + 1, end))
        cell = np.searchsorted(opened, end) - 1
        if cell < 0 or closed[cell] < end:
            return end + 1, end >= known_from
        end = int(opened[cell])


def line_breaks(data: bytes, dialect: Dialect) -> tuple[np.ndarray, np.ndarray]:
    """The offset after each line break, and whether the break is inside a quoted cell."""
    text = np.frombuffer(data, np.uint8)
    breaks = text == ord("\n")
    if b"\r" in data:
        breaks |= (text == ord("\r")) & ~np.append(breaks[1:], False)
    offsets = np.flatnonzero(breaks)
    opened, closed, _ = quoted_cells(data, dialect)
    if not len(opened):
        return offsets + 1, np.zeros(len(offsets), bool)
    return offsets + 1, np.searchsorted(opened, offsets) > np.searchsorted(closed, offsets)


def quoted_cells(data: bytes, dialect: Dialect) -> tuple[np.ndarray, np.ndarray, int]:
    """Where quoted cells open and close, and from where on that is so whatever came before."""
    quote, delimiter = dialect.quote.encode(), dialect.delimiter.encode()
    if not quote or quote not in data:
        return np.empty(0, int), np.empty(0, int), MAX_ROW_BYTES
    # Both replacements keep every offset.
    if dialect.escape:
        data = re.sub(re.escape(dialect.escape.encode()) + b".", b"__", data, flags=re.S)
    if dialect.padded:
        padding = b"(?<![^\r\n%b]) +(?=%b)" % (re.escape(delimiter), quote)
        data = re.sub(padding, lambda spaces: delimiter * len(spaces[0]), data)
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord(quote))
    runs = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    odd = quotes[runs[np.diff(runs, append=len(quotes)) & 1 == 1]]
    before = text[odd - 1]
    toggles = (before == ord(delimiter)) | (before == ord("\n")) | (before == ord("\r"))
    toggles |= odd == 0
    count = np.cumsum(toggles)
    inside = (count - np.maximum.accumulate(np.where(toggles, 0, count))) & 1
    changes = np.append(odd[np.diff(inside, prepend=0) != 0], len(data))
    known_from = odd[~toggles].min(initial=len(data))
    if not len(odd) or odd[0] > MAX_ROW_BYTES:
        known_from = MAX_ROW_BYTES
    return changes[:-1:2], changes[1::2], int(known_from)
