"""The report's plots, as images to embed."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes

from tallymix.plot.style import off_screen

# Text stays text, so the browser's fonts cover any script; the salt makes the output repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "tallymix", "font.size": 9}


def image(plot: Callable[..., Axes], *arguments: Any, **options: Any) -> str:
    """The plot as a data URI. In an `img`, an SVG can run no script and load nothing."""
    svg = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), off_screen(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure: Any = plot(*arguments, **options).figure
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
