"""The style of the reports' figures, and their rendering as PNG, SVG or PDF."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter

from ..text import sanitise_line

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c6d31")
"""A palette that is safe for colour-blind readers. Inside a figure, `"C0"` to `"C7"` name its colours."""
FIGURE_WIDTH_INCHES = 11.0
"""Every figure has the page's width, so that all figures have the same font size."""
MAX_VECTOR_MARKER_COUNT = 2000
"""In SVG and PDF, a line with more markers is embedded as an image, so that the file stays small."""

_FOOTNOTE_LINE_LENGTH = 150
_STYLE = {
    "font.size": 10.5,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.axisbelow": True,
    "legend.fontsize": 9,
    "legend.framealpha": 0.8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "date.converter": "concise",
    "figure.dpi": 110,
    # A station's name may contain dollar signs.
    "text.parse_math": False,
    # Text stays text in SVG and PDF, so that it can be searched and edited.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


class ReportFigure(Figure):
    """A figure that keeps the report's style when it is redrawn, and that a notebook displays without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        # Matplotlib resolves colours such as "C0", and creates tick labels, at draw time.
        with matplotlib.style.context(_STYLE):
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return _encode_figure(self, "png")


@contextmanager
def create_figure(height_inches: float) -> Iterator[ReportFigure]:
    """Provide an empty figure of the page's width. The report's style applies inside the block."""
    with _use_report_style():
        figure = ReportFigure((FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
        yield figure
        _set_plain_log_formatters(figure)
        _rasterise_dense_markers(figure)


def add_footnote(figure: Figure, text: str) -> None:
    wrapped_text = textwrap.fill(sanitise_line(text), _FOOTNOTE_LINE_LENGTH)
    figure.supxlabel(wrapped_text, x=0.005, horizontalalignment="left", fontsize=9, color="0.35")


def render_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` as a `png`, `svg` or `pdf` file, whatever the caller's Matplotlib settings are."""
    with _use_report_style():
        return _encode_figure(figure, file_format)


@contextmanager
def _use_report_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def _encode_figure(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    if file_format == "png":
        # `savefig` would draw the figure twice: once for its layout, and once more for the file.
        FigureCanvasAgg(figure).print_png(buffer)
    else:
        figure.savefig(buffer, format=file_format)
    return buffer.getvalue()


def _rasterise_dense_markers(figure: Figure) -> None:
    for axes in figure.axes:
        for line in axes.lines:
            if line.get_marker() != "None" and np.size(line.get_xdata()) > MAX_VECTOR_MARKER_COUNT:
                line.set_rasterized(True)


class _PlainLogFormatter(LogFormatter):
    """Labels the same minor ticks as `LogFormatter`, without mathtext."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _set_plain_log_formatters(figure: Figure) -> None:
    """Replace the formatters of logarithmic axes, whose mathtext the report's style does not parse."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(_PlainLogFormatter())
