"""A tree as SVG. It runs from left to right with a line for each leaf, so long names and wide forks fit."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.cells import cell_len, set_cell_size

_FONT, _CELL, _LINE, _BOX_HEIGHT = 12, 7.3, 46, 38
_MARGIN, _GAP, _PADDING, _BAR = 12, 28, 8, 4
_MOST_CELLS = 44
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a900", "#7b52ab")
"""Mostly Okabe and Ito's, which colour-blind readers can tell apart."""
_OTHER, _INK, _FAINT = "#999999", "#1a1a1a", "#555555"


class Box(NamedTuple):
    depth: int
    title: str
    detail: str
    shares: Sequence[float]
    """Of each class, in the order of the legend."""
    label: int | None
    """The class that a leaf predicts; None for a fork."""


def draw(boxes: Sequence[Box], classes: Sequence[str], note: str) -> str:
    """`boxes` come each before its children. The first `classes` get a colour each; the rest share one."""
    depths = [box.depth for box in boxes]
    widths = [0.0] * (max(depths) + 1)
    for box in boxes:
        n_cells = min(max(cell_len(box.title), cell_len(box.detail)), _MOST_CELLS)
        widths[box.depth] = max(widths[box.depth], n_cells * _CELL + 2 * _PADDING)
    lefts = [_MARGIN + sum(widths[:depth]) + depth * _GAP for depth in range(len(widths))]
    width = max(lefts[-1] + widths[-1], cell_len(note) * _CELL + _MARGIN) + _MARGIN

    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _add(svg, "rect", width="100%", height="100%", fill="white")
    top = _draw_legend(svg, classes, width)
    lines, parents = _arrange(depths)
    tops = [top + line * _LINE for line in lines]
    for box, y, parent in zip(boxes, tops, parents, strict=True):
        if box.depth:
            start, middle = lefts[box.depth] - _GAP, _BOX_HEIGHT / 2
            path = f"M{start:.1f} {tops[parent] + middle:.1f}h{_GAP / 2}V{y + middle:.1f}h{_GAP / 2}"
            _add(svg, "path", d=path, fill="none", stroke=_OTHER)
        _draw_box(svg, box, lefts[box.depth], y, widths[box.depth])
    bottom = max(tops) + _LINE + _FONT
    _add(svg, "text", note, x=_MARGIN, y=bottom, fill=_FAINT)
    size = {"width": f"{width:.0f}", "height": f"{bottom + _MARGIN:.0f}"}
    svg.attrib |= size | {"viewBox": "0 0 {width} {height}".format(**size)}
    svg.attrib |= {"font-family": "Menlo, Consolas, DejaVu Sans Mono, monospace", "font-size": str(_FONT)}
    return tostring(svg, encoding="unicode")


def _arrange(depths: list[int]) -> tuple[list[float], list[int]]:
    """Each box's line and parent. A fork stands midway between its first and last child."""
    lines, parents, latest, n_ends = [0.0] * len(depths), [], {-1: -1}, 0
    children: list[list[int]] = [[] for _ in depths]
    for box, depth in enumerate(depths):
        latest[depth] = box
        parents.append(latest[depth - 1])
        if depth:
            children[parents[box]].append(box)
    for box in range(len(depths)):
        lines[box], n_ends = n_ends, n_ends + (not children[box])
    for box in reversed(range(len(depths))):
        if children[box]:
            lines[box] = (lines[children[box][0]] + lines[children[box][-1]]) / 2
    return lines, parents


def _draw_legend(svg: Element, classes: Sequence[str], width: float) -> float:
    """Returns where the legend ends."""
    names = [*classes[: len(_COLOURS)], *["other classes"] * (len(classes) > len(_COLOURS))]
    x, y = float(_MARGIN), _MARGIN
    for label, name in enumerate(map(_cut_short, names)):
        reach = (cell_len(name) + 5) * _CELL
        if x > _MARGIN and x + reach > width:
            x, y = _MARGIN, y + 2 * _FONT
        _add(svg, "rect", x=x, y=y, width=_FONT, height=_FONT, fill=_colour(label))
        _add(svg, "text", name, x=x + 1.4 * _FONT, y=y + _FONT - 2, fill=_INK)
        x += reach
    return y + 2 * _FONT


def _draw_box(svg: Element, box: Box, x: float, y: float, width: float) -> None:
    group = _add(svg, "g", transform=f"translate({x:.1f} {y:.1f})")
    _add(group, "title", f"{box.title}\n{box.detail}")
    fill = "white" if box.label is None else _colour(box.label)
    _add(group, "rect", width=width, height=_BOX_HEIGHT, fill=fill, fill_opacity=0.15, stroke=_OTHER)
    _add(group, "text", _cut_short(box.title), x=_PADDING, y=14, fill=_INK, font_weight="bold")
    _add(group, "text", _cut_short(box.detail), x=_PADDING, y=29, fill=_FAINT)
    start = 0.0
    for label, share in enumerate([*box.shares[: len(_COLOURS)], sum(box.shares[len(_COLOURS) :])]):
        if share:
            _add(
                group,
                "rect",
                x=start,
                y=_BOX_HEIGHT - _BAR,
                width=share * width,
                height=_BAR,
                fill=_colour(label),
            )
        start += share * width


def _add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    named = {
        name.replace("_", "-"): value if isinstance(value, str) else str(round(value, 2))
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, named)
    element.text = text
    return element


def _colour(label: int) -> str:
    return _COLOURS[label] if label < len(_COLOURS) else _OTHER


def _cut_short(text: str) -> str:
    """Both ends are kept, since a test has its column at one and its threshold at the other."""
    if cell_len(text) <= _MOST_CELLS:
        return text
    head, tail = set_cell_size(text, _MOST_CELLS // 2 - 1), set_cell_size(text[::-1], _MOST_CELLS // 2)
    return f"{head}…{tail[::-1]}"
