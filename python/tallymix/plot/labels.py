"""Names as text on a plot."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

#: Beyond this many names along one side, only some are shown.
MOST_TICKS = 45


def text(name: Any, longest: int = 30) -> str:
    """`name` on one short line, with dollar signs that start no formula.

    >>> text("a name that goes on and on", 11)
    'a nam…nd on'
    """
    line = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[-(longest // 2) :]}"
    return line.replace("$", r"\$")


def group_noun(model: Any) -> str:
    return "Class" if hasattr(model, "cross_validate") else "Cluster"


def name_rows(ax: Axes, names: Iterable[Any], longest: int = 30) -> None:
    shown = [text(name, longest) for name in names]
    step = -(-len(shown) // MOST_TICKS)
    ax.set_yticks(range(0, len(shown), step), shown[::step], fontsize=8 if len(shown) > 20 else 9)
    ax.tick_params(axis="y", length=0)


def name_columns(ax: Axes, names: Iterable[Any], letters: int, places: Any = None) -> None:
    """Names lie flat if the axis, which is about `letters` wide, has room for them."""
    shown = [text(name, 20) for name in names]
    places = np.arange(len(shown)) if places is None else np.asarray(places)
    # Names that would run into their neighbours are left out.
    kept, room = [0], np.ptp(places) / (1.5 * MOST_TICKS)
    for at, place in enumerate(places):
        if place > places[kept[-1]] + room:
            kept.append(at)
    longest = max(map(len, shown))
    crowding = np.ptp(places) / np.diff(places).min(initial=10**9) + 1
    upright = longest > 2 and longest * crowding > letters
    ax.set_xticks(
        places[kept],
        [shown[place] for place in kept],
        rotation=90 if upright else 0,
        fontsize=8 if len(shown) > 12 else 9,
    )
    ax.tick_params(axis="x", length=0)


def room_for(names: Iterable[Any]) -> float:
    """The length in inches of the longest of these names of columns."""
    return 0.06 * max(len(text(name, 20)) for name in names)


def height_for(rows: int) -> float:
    """In inches."""
    return 1.7 + 0.17 * min(max(rows, 7), MOST_TICKS)
