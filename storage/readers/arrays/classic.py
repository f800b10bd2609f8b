"""How long a classic NetCDF file (CDF-1, 2 or 5) must be, going by its header."""

import math
from typing import IO

_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


class _Header:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, 2)
        file.seek(3)
        version = self.integer(1)
        self.count_bytes, self.offset_bytes = 8 if version == 5 else 4, 4 if version == 1 else 8

    def integer(self, size: int) -> int:
        self._require(size)
        return int.from_bytes(self._file.read(size))

    def count(self) -> int:
        return self.integer(self.count_bytes)

    def entries(self) -> range:
        self.integer(4)  # Says what the list holds.
        count = self.count()
        self._require(count)
        return range(count)

    def skip(self, item_bytes: int = 1) -> None:
        """Pass over a name, or an attribute's values."""
        size = _padded(self.count() * item_bytes)
        self._require(size)
        self._file.seek(size, 1)

    def type_bytes(self) -> int:
        if (code := self.integer(4)) not in _TYPE_BYTES:
            raise ValueError("its header is damaged")
        return _TYPE_BYTES[code]

    def skip_attributes(self) -> None:
        for _ in self.entries():
            self.skip()
            self.skip(self.type_bytes())

    def _require(self, size: int) -> None:
        if self._file.tell() + size > self._size:
            raise ValueError("its header is cut short or damaged")


def claimed_bytes(file: IO[bytes]) -> int:
    header = _Header(file)
    records = header.count()
    lengths = []
    for _ in header.entries():
        header.skip()
        lengths.append(header.count())
    header.skip_attributes()
    ends, in_record = [0], []
    for _ in header.entries():
        header.skip()
        shape = [lengths[header.count()] for _ in range(header.count())]
        header.skip_attributes()
        size = header.type_bytes() * math.prod(filter(None, shape))
        header.count()  # The padded size, which overflows for a large variable.
        end = header.integer(header.offset_bytes) + size
        if 0 in shape:  # The unlimited dimension: such variables take turns, record by record.
            in_record.append((size, end))
        else:
            ends.append(end)
    sizes = [size for size, _ in in_record]
    stride = sum(map(_padded, sizes)) if len(sizes) > 1 else sum(sizes)
    return max(ends + [end + (records - 1) * stride for _, end in in_record if records])


def _padded(size: int) -> int:
    return size + -size % 4
