"""What all plots share: the palette and the axis to draw on."""

from matplotlib.axes import Axes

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


def given_or_new_axis(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """`ax` untouched, or else the axis of a new figure of `size` inches."""
    if ax is not None:
        return ax
    # Deferred, so that callers who bring their own figure never load pyplot.
    from matplotlib import pyplot

    _, ax = pyplot.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
