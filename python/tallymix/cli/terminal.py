"""What goes to the terminal besides results: progress, notes and complaints."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from tallymix.cli.options import Preparing, Reading

_ARGUMENTS = [field.name for group in (Reading, Preparing) for field in fields(group)]
_ARGUMENTS += ["alpha", "burden", "handle_unknown", "handle_absent", "n_init", "max_iter"]
_ARGUMENT = re.compile(rf"""(?<![\w'":-])({"|".join(_ARGUMENTS)})=(?:["']([\w ]+)["']|(\w+))?""")
_NAMES = {
    "handle_unknown='missing'": "--handle-unknown missing or --on-error flag",
    "n_components": "-k",
    "n_threads": "--threads",
    "sample_weight": "--weight-column",
}


def as_options(message: str) -> str:
    """A library message, with each Python argument spelt as the option that sets it."""

    def option(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2] or found[3]
        if value == "False" and name == "fold-case":
            return "--no-fold-case"
        return f"--{name}" if value in (None, "True") else f"--{name} {value}"

    for name, spelling in _NAMES.items():
        message = message.replace(name, spelling)
    return _ARGUMENT.sub(option, message)


def complain(kind: str, message: str) -> None:
    print(f"{kind}: {as_options(' '.join(message.split()))}", file=sys.stderr)


def show_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"- {as_options(note)}")


@contextmanager
def stage(title: str, unit: str = "", total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A progress bar on stderr, and a function that tells it how many `unit` are done."""
    columns = TextColumn(f"{title:<16}"), BarColumn(), TimeElapsedColumn()
    bar = Progress(
        *columns, TextColumn("{task.description}"), console=Console(stderr=True), transient=True
    )
    task = bar.add_task("", total=total)
    # In a log, only the finished bar is written.
    if bar.console.is_interactive:
        bar.start()
    try:
        yield lambda done: bar.update(task, completed=done, description=f"{done:,} {unit}")
    finally:
        if bar.console.is_interactive:
            bar.stop()
    bar.update(task, total=1, completed=1)
    bar.console.print(bar)
