"""What a check found, in words."""

from collections.abc import Iterable, Sequence
from html import escape
from textwrap import fill
from typing import NamedTuple, Self

from tallymix.matrix import Schema

#: Most serious first. A misfit is evidence against the model, and a warning is about the data.
SEVERITIES = ("misfit", "warning", "note")


class Finding(NamedTuple):
    severity: str
    #: The check that it comes from.
    kind: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.severity.capitalize()}: {self.evidence} {self.advice}".rstrip()


class Findings(tuple[Finding, ...]):
    """Findings, most serious first."""

    def __new__(cls, found: Iterable[Finding] = ()) -> Self:
        return super().__new__(cls, sorted(found, key=lambda f: SEVERITIES.index(f.severity)))

    @property
    def kinds(self) -> list[str]:
        return [finding.kind for finding in self]

    def __repr__(self) -> str:
        lines = (fill(f"- {finding}", 100, subsequent_indent="  ") for finding in self)
        return "\n".join(lines) or "Nothing was found."

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def counted(number: float, noun: str) -> str:
    """
    >>> counted(1, "pair"), counted(1200, "pair")
    ('1 pair', '1,200 pairs')
    """
    return f"{number:,.0f} {noun}{'s' * int(round(number) != 1)}"


def slot_name(schema: Schema, slot: int) -> str:
    """A level as people say it: "KRAS", "no KRAS" or "7p = gain"."""
    feature = schema.slot_features[slot]
    name = schema.name(feature)
    name = f"feature {name}" if isinstance(name, int) else name
    if not schema.indicator[feature]:
        return f"{name} = {schema.slot_levels[slot]}"
    return f"{name}" if slot > schema.starts[feature] else f"no {name}"


def first_few(items: Sequence[str], most: int = 3) -> str:
    return "; ".join(items[:most]) + "; ..." * (len(items) > most)
