"""Fixed margins for the report's figures. Matplotlib's constrained layout would double the time to draw them."""

from matplotlib.figure import Figure

FOOTNOTE_INCHES = 0.2
FOOTNOTE_POSITION = 0.01
"""Matplotlib's default, as a fraction of the figure's height."""


def set_margins(figure: Figure, *, left: float, right: float, top: float, bottom: float, gap: float) -> None:
    """Set the margins around the axes, above the footnote, and the `gap` between rows. All are in inches."""
    width, height = figure.get_size_inches()
    bottom += FOOTNOTE_INCHES + FOOTNOTE_POSITION * height
    grid = figure.axes[0].get_gridspec()
    assert grid
    panel_height = (height - top - bottom - gap * (grid.nrows - 1)) / grid.nrows
    figure.set_layout_engine(None)
    figure.subplots_adjust(
        left / width, bottom / height, 1 - right / width, 1 - top / height, hspace=gap / panel_height
    )
