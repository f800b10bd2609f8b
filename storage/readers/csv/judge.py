"""What each column of a CSV file holds, judged from a sample of its cells."""

import re
from dataclasses import dataclass, field

from outsift.storage.errors import InputError
from outsift.storage.readers.columns import CODES, MIXED, TIMES, Column, label_reason, sparse_reason
from outsift.storage.readers.csv import numbers, times
from outsift.storage.readers.csv.values import TRUTH, TRUTHS

WHOLE = re.compile(r"-?[0-9]+([.,]0)?")
CODE = re.compile(r"0[0-9]+|[0-9]{16,}")


@dataclass
class Sample:
    cells: list[str] = field(default_factory=list)  # Some of those that are not missing.
    numbers: list[str] = field(default_factory=list)  # Those of them that are numbers.
    filled: int = 0
    rows: int = 0

    @property
    def numeric(self) -> bool:
        return not numbers.is_many(len(self.cells) - len(self.numbers), len(self.cells))

    @property
    def codes(self) -> bool:
        """Digits that would change as numbers: 007, or more of them than a float holds."""
        padded = [cell for cell in self.numbers if CODE.fullmatch(cell)]
        one_length = len(set(map(len, self.numbers))) == 1
        return bool(padded) and (one_length or 10 * len(padded) > len(self.numbers))


def decimal_marks(samples: dict[str, Sample], delimiter: str) -> dict[str, str]:
    """Each column's decimal mark: as its cells show, or else as the other columns' do."""
    shown = {name: numbers.evident_mark(sample.numbers) for name, sample in samples.items()}
    found = {shown[name] for name, sample in samples.items() if sample.numeric} - {None}
    usual = found.pop() if len(found) == 1 else None
    # Semicolons go with decimal commas, so there 1.234 may well be a thousand and more.
    unclear = numbers.NO_MARK if delimiter == ";" else numbers.LIKELY_POINT

    def borrowed(sample: Sample) -> str:
        thousands = len({"," in cell for cell in sample.numbers}) == 2  # Such as 512 and 3,287.
        if thousands and usual != ".":
            return "." if usual is None and delimiter == "," else unclear
        return usual or unclear

    return {name: shown[name] or borrowed(sample) for name, sample in samples.items()}


def judge(name: str, sample: Sample, whole_input: bool) -> Column:
    if sample.numeric:
        whole = all(map(WHOLE.fullmatch, sample.numbers))
        if sparse := sparse_reason(sample.filled, sample.rows):
            sparse += "" if whole_input else f" in the first {sample.rows:,} rows"
        label = label_reason(name, whole) or ("index" if name == "Unnamed: 0" else "")
        return Column(name, sparse or label or (CODES if whole and sample.codes else ""))
    for reason, pattern in ((TRUTH, re.compile(TRUTHS)), (TIMES, times.TIME)):
        misfits = sum(pattern.fullmatch(cell) is None for cell in sample.cells)
        if not numbers.is_many(misfits, len(sample.cells)):
            return Column(name, reason)
    # In a batch of one or two rows, stray words may be all that a column of numbers has.
    scorable = bool(sample.numbers) or len(sample.cells) <= 2
    return Column(name, MIXED if 2 * len(sample.numbers) >= len(sample.cells) else "text", scorable)


def scored_form(column: Column, sample: Sample, mark: str) -> str:
    """The form in which the cells of a scored column are read."""
    if column.reason != TIMES:
        return TRUTH if column.reason == TRUTH else mark
    forms = times.likely_forms(sample.cells)
    if len(forms) != 1:
        raise InputError(
            f"Column {column.name!r} has dates such as {sample.cells[0]!r}, and the order of day, "
            "month and year is unclear. Write them as 2024-01-31."
        )
    return forms[0]
