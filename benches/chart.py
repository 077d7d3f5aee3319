#!/usr/bin/env python3
"""Draws the output of benches/peers/run as an SVG chart.

usage: benches/chart.py <OUTPUT >CHART.svg
"""

import re
import sys
from html import escape

# Each column of the output that gets a panel, and the panel's title.
MEASURES = {
    "index, MB": "index size, MB",
    "build, s": "build time, s",
    "one lookup, ns": "one lookup, ns",
    "in a batch of 64, ns": "in a batch of 64, ns",
}
LABEL_WIDTH, BAR_WIDTH, VALUE_WIDTH = 112, 90, 48
PANEL_WIDTH = LABEL_WIDTH + BAR_WIDTH + VALUE_WIDTH
PANEL_HEIGHT, ROW_HEIGHT, MARGIN = 150, 18, 16

# A contender's name, and its figure as the benchmark printed it.
Bars = list[tuple[str, str]]


def read_panels(output: str) -> dict[str, dict[str, Bars]]:
    """The bars of each measure, for each input that has them all."""
    inputs: dict[str, dict[str, Bars]] = {}
    panels: dict[str, Bars] = {}
    columns: list[str] = []
    for line in output.splitlines():
        if heading := re.fullmatch(r"#+ (.+)", line):
            panels = inputs.setdefault(heading[1], {})
        if not line.startswith("|"):
            columns = []
            continue
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if not columns:
            columns = cells
        elif cells[0] != "---":
            for column, figure in zip(columns, cells, strict=True):
                if column in MEASURES:
                    panels.setdefault(column, []).append((cells[0].split(",")[0], figure))
    return {name: panels for name, panels in inputs.items() if len(panels) == len(MEASURES)}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def draw_panel(left: int, top: int, title: str, bars: Bars) -> list[str]:
    longest = max(float(figure) for _, figure in bars) or 1
    start = left + LABEL_WIDTH
    shapes = [text(start, top, title, ' font-weight="bold"')]
    for row, (name, figure) in enumerate(bars, 1):
        y = top + row * ROW_HEIGHT
        width = max(BAR_WIDTH * float(figure) / longest, 1)
        colour = "#0b63ce" if name == "symidx" else "#a3abb5"
        shapes += [
            text(start - 6, y, name, ' text-anchor="end"'),
            f'<rect x="{start}" y="{y - 10}" width="{width:.1f}" height="12" fill="{colour}"/>',
            text(start + width + 4, y, figure),
        ]
    return shapes


def draw(inputs: dict[str, dict[str, Bars]]) -> str:
    width, height = PANEL_WIDTH * len(MEASURES) + 2 * MARGIN, PANEL_HEIGHT * len(inputs) + MARGIN
    font = 'font-family="sans-serif" font-size="11"'
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>',
        "<title>symidx beside its peers. Shorter bars are better.</title>",
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for row, (name, panels) in enumerate(inputs.items()):
        top = MARGIN + 10 + row * PANEL_HEIGHT
        shapes.append(text(MARGIN, top, name, ' font-size="14" font-weight="bold"'))
        for column, (measure, title) in enumerate(MEASURES.items()):
            shapes += draw_panel(MARGIN + column * PANEL_WIDTH, top + 20, title, panels[measure])
    return "\n".join([*shapes, "</svg>"])


if __name__ == "__main__":
    results = read_panels(sys.stdin.read())
    if not results:
        sys.exit("chart.py: standard input has no results of benches/peers/run")
    print(draw(results))
