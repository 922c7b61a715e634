"""Draws docs/performance.svg from the tables of docs/performance.md: `make bench-chart`."""

import re
from html import escape

from stack.cachetail import ROOT

PAGE = ROOT / "docs/performance.md"
# The tables to draw, by the heading of their second column.
CHARTED = ("1,000 rows/s", "p50, ms")
LABELS, BARS, LINE = 290, 400, 22
OURS, LIMIT, PEER = "#1f6feb", "#afb8c1", "#bc4c00"


def tables(section: str) -> list[list[list[str]]]:
    blocks = re.findall(r"(?:^\|.*\n)+", section, re.M)
    return [
        [[cell.strip() for cell in row.split("|")[1:-1]] for row in block.splitlines()]
        for block in blocks
    ]


def colour(label: str) -> str:
    if label.startswith(("**", "…")):
        return OURS
    return PEER if label.startswith(("Debezium", "Maxwell", "go-mysql")) else LIMIT


def text(x: float, y: int, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 15}"{attributes}>{escape(words.strip("*"))}</text>'


def draw() -> str:
    shapes, y = [], 0
    head_to_head = PAGE.read_text().partition("\n## Wide")[0]
    for head, _, *rows in (table for table in tables(head_to_head) if table[0][1] in CHARTED):
        y += LINE // 2
        shapes.append(text(10, y, f"{head[0]}: {head[1]}", ' font-weight="bold"'))
        figures = [row[1].split()[0] for row in rows]
        values = [float(figure.replace(",", "")) for figure in figures]
        for row, figure, value in zip(rows, figures, values, strict=True):
            y += LINE
            width = BARS * value / max(values)
            shapes += [
                text(LABELS - 8, y, row[0], ' text-anchor="end"'),
                f'<rect x="{LABELS}" y="{y + 3}" width="{width:.1f}" height="16"'
                f' fill="{colour(row[0])}"/>',
                text(LABELS + width + 6, y, figure),
            ]
        y += LINE
    size = f'width="{LABELS + BARS + 60}" height="{y + LINE // 2}"'
    root = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([root, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


PAGE.with_suffix(".svg").write_text(draw())
