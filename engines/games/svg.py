"""The shapes and colours that games are drawn with."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

INK, PAPER, FAINT = "#1a1a1a", "#fbf8f1", "#6b6b6b"


def element(tag: str, *children: Element, **attributes: object) -> Element:
    """Returns an SVG element. An attribute such as `font_size` is written as `font-size`."""
    formatted = {
        key.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
        for key, value in attributes.items()
    }
    shape = Element(tag, formatted)
    shape.extend(children)
    return shape


def click_target(name: object, label: str, tag: str, **geometry: object) -> Element:
    """Returns a shape that is transparent until it is highlighted. Draw it on top.

    Its `label` is what a screen reader calls it, in the game's notation.
    """
    return element(tag, data_target=name, aria_label=label, fill="transparent", **geometry)


def text(content: object, x: float, y: float, size: float, **attributes: object) -> Element:
    """Returns `content` centred on (`x`, `y`), in a font of this `size`."""
    defaults = {"text_anchor": "middle", "dominant_baseline": "central", "fill": INK}
    shape = element("text", x=x, y=y, font_size=size, **defaults | attributes)
    shape.text = str(content)
    return shape


def polygon_points(corners: Iterable[Iterable[float]]) -> str:
    """Formats (x, y) `corners` as a polygon's `points` attribute."""
    return " ".join(",".join(f"{each:.1f}" for each in corner) for corner in corners)


def canvas(width: float, height: float, shapes: Iterable[Element]) -> Element:
    """Returns the root element of a drawing of `shapes`."""
    box = f"0 0 {width:g} {height:g}"
    return element("svg", *shapes, xmlns="http://www.w3.org/2000/svg", viewBox=box)
