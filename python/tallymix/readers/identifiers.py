"""Which column names the samples, and whether those names can be used."""

import re
from collections.abc import Container, Sequence
from typing import Any

import pandas as pd

from tallymix.checks import MAX_UNDECLARED_LEVELS, examples
from tallymix.readers.blocks import NameHashes
from tallymix.readers.rows import Block
from tallymix.readers.sheets import Sheet
from tallymix.readers.values import is_missing, key_of, value_of

SAMPLE_COLUMNS = ("SAMPLE_ID", "Tumor_Sample_Barcode", "IID")
_IDENTIFYING = re.compile(
    r"(sample|patient|subject|cell|case|donor|individual|participant|specimen|tumou?r|row)?"
    r"(id|name|barcode|identifier)s?|samples?|patient|subject|cell|individual|index|unnamed0|"
)


def id_position(sheet: Sheet, block: Block, id_column: Any, features: Container[str]) -> int | None:
    """The column of sample names, judged from the first block. `features` are known not to be."""
    if id_column is False:
        return None
    if id_column is not None:
        return sheet.require(id_column)
    keys = sheet.keys
    free = [j for j, name in enumerate(sheet.header) if name not in features]
    for wanted in map(key_of, SAMPLE_COLUMNS):
        for column in free:
            if keys[column] == wanted:
                return column
    if free[:1] == [0] and (_IDENTIFYING.fullmatch(keys[0]) or _cannot_be_feature(sheet, block)):
        return 0
    for column in free:
        if keys[column] and _IDENTIFYING.fullmatch(keys[column]):
            names = block.column(column)
            if len(names.unique()) == len(names):
                return column
    return None


def _cannot_be_feature(sheet: Sheet, block: Block) -> bool:
    """Nearly distinct values count too, so that a repeated name is reported as one."""
    words = [word for word in sheet.words(block.column(0)[:1000]) if not is_missing(word)]
    values = [value_of(word, sheet.decimal_comma) for word in set(words)]
    if not values or any(isinstance(value, float) for value in values):
        return False
    if len(values) > MAX_UNDECLARED_LEVELS:
        return len(values) > 0.9 * len(words)
    if not all(isinstance(value, str) for value in values):
        return False
    if all(re.search(r"\d", word) and not re.fullmatch(r"\d[/|]\d", word) for word in values):
        return len(values) >= 0.66 * len(words)
    if len(values) < max(len(words), 3):
        return False
    others = (sheet.words(block.column(j).unique()) for j in range(1, min(len(sheet.header), 50)))
    return all(set(values).isdisjoint(column) for column in others)


class SampleNames:
    """Hands out the names in each block of a column, and keeps only their hashes to check them."""

    def __init__(self, sheet: Sheet, column: int | None) -> None:
        self.sheet, self.column = sheet, column
        # A blank name then shows as a repeat.
        self.hashes, self.latest = NameHashes([""]), list[str]()

    def of(self, block: Block) -> list[str]:
        if self.column is not None:
            self.latest = self.sheet.words(block.column(self.column))
            if (heading := self.sheet.header[self.column]) and heading in self.latest:
                raise self.sheet.error("the header is repeated among the rows; remove the repeat")
            self.hashes.add(self.latest)
        return self.latest

    def check(self) -> None:
        """Once all blocks are read. Equal hashes are settled by reading the names again."""
        if self.column is not None and self.hashes.repeat():
            checked_names(self.sheet, list(self.sheet.gather([self.column])[0]), "sample")
        refuse_total(self.sheet, self.latest)


def checked_names(sheet: Sheet, names: Sequence[str], what: str) -> pd.Index:
    """Names of samples or features, which must all be there and differ."""
    index = pd.Index(names)
    if not all(names):
        raise sheet.error(
            f"{what} number {list(names).index('') + 1:,} has no name; name it or remove it"
        )
    if not index.is_unique:
        repeated = examples(index[index.duplicated()].unique())
        hint = "name the column of identifiers" if what == "sample" else "add the missing header"
        raise sheet.error(
            f"duplicate {what} names ({repeated}); rename or remove the duplicates, or {hint}"
        )
    if what == "sample":
        refuse_total(sheet, names)
    return index


def refuse_total(sheet: Sheet, names: Sequence[str]) -> None:
    if len(names) and key_of(names[-1]) in ("total", "totals", "sum", "grandtotal"):
        raise sheet.error(f"{names[-1]!r} looks like a total and not like data; remove it")
