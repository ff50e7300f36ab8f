"""A `MapScene` on Matplotlib axes."""

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from .scene import SCALE_BAR_MARGIN, MapScene

BACKGROUND_COLOUR = "#f1f3f5"
INK_COLOUR = "#1c2530"


def draw_scene(panel: Axes, scene: MapScene) -> None:
    """Draw `scene`, and set the axes to its pixels, so that data can be added at `scene.to_pixels`."""
    panel.set(
        xlim=(0, scene.width), ylim=(scene.height, 0), xticks=[], yticks=[], aspect=1, facecolor=BACKGROUND_COLOUR
    )
    panel.spines[:].set_visible(False)
    panel.add_collection(LineCollection(scene.outlines, colors="#6b7785", linewidths=0.6), autolim=False)
    text_style = {"fontsize": 7, "color": INK_COLOUR, "path_effects": [withStroke(linewidth=2, foreground="white")]}
    for label in scene.labels:
        style = "italic" if label.is_area else "normal"
        panel.text(label.x, label.y, label.text, ha="center", va="center", fontstyle=style, **text_style)
    bar_y = scene.height - SCALE_BAR_MARGIN
    bar_end = SCALE_BAR_MARGIN + scene.scale_bar_km * scene.pixels_per_km
    panel.plot([SCALE_BAR_MARGIN, bar_end], [bar_y, bar_y], color=INK_COLOUR, linewidth=2)
    panel.text(SCALE_BAR_MARGIN, bar_y - 5, f"{scene.scale_bar_km:g} km", **text_style)
