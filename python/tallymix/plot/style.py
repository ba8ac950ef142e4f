"""What all plots share: the palette and the axis to draw on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
BLACK = "#000000"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW, BLACK)
GREY = "#666666"

_OFF_SCREEN = ContextVar("off_screen", default=False)


def given_or_new_axis(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """`ax` untouched, or else the axis of a new figure of `size` inches."""
    if ax is not None:
        return ax
    if _OFF_SCREEN.get():
        figure = Figure(size, layout="constrained")
    else:
        # Deferred, so that callers who bring their own figure never load pyplot.
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained")
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


@contextmanager
def off_screen() -> Iterator[None]:
    """Within this, new figures are unknown to pyplot, so they open no window and need no close."""
    token = _OFF_SCREEN.set(True)
    try:
        yield
    finally:
        _OFF_SCREEN.reset(token)
