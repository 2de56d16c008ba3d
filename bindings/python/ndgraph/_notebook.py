"""Shows a graph as a picture and a profile as a table, in a notebook. Names from a file are always escaped."""

import collections
import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_BOXES = 400
MAX_ROWS = 50
MAX_LETTERS = 36
# These sizes are in pixels.
LETTER_WIDTH, BOX_HEIGHT, ROW_HEIGHT, GAP = 7.3, 38, 62, 16
FILLS = {"input": "#dcefdc", "node": "#e4ecf7", "output": "#fbe9d0"}


@dataclass(eq=False)
class _Box:
    kind: str
    title: str
    detail: str
    sources: list["_Box"] = field(default_factory=list)
    row: int = 0
    x: float = 0.0

    @property
    def width(self) -> float:
        return GAP + LETTER_WIDTH * min(max(len(self.title), len(self.detail)), MAX_LETTERS)


def _text(name: str, limit: int | None = None) -> str:
    """XML has no way to write most control characters."""
    shown = name if limit is None or len(name) <= limit else f"…{name[1 - limit :]}"
    return html.escape("".join(letter if letter.isprintable() else " " for letter in shown))


def _type_of(value: Mapping[str, Any]) -> str:
    sizes = "" if value["shape"] is None else f"[{', '.join(map(str, value['shape']))}]"
    return f"{value['dtype'] or ''}{sizes}"


def _boxes(description: Mapping[str, Any]) -> list[_Box]:
    """Weights are left out, and so are the nodes that read nothing else."""
    producers = {each["name"]: _Box("input", each["name"], _type_of(each)) for each in description["inputs"]}
    boxes = list(producers.values())
    for node in description["nodes"]:
        sources = list(dict.fromkeys(producers[name] for name in node["inputs"] if name in producers))
        if sources or not description["inputs"]:
            boxes.append(_Box("node", node["op"], node["name"], sources))
            producers.update(dict.fromkeys(node["outputs"], boxes[-1]))
    for each in description["outputs"]:
        sources = [producers[each["name"]]] if each["name"] in producers else []
        boxes.append(_Box("output", each["name"], _type_of(each), sources))
    return boxes


def _arrange(boxes: Sequence[_Box]) -> None:
    """A box is one row below its lowest source, and as near to the middle of its sources as its neighbours allow."""
    rows: dict[int, list[_Box]] = collections.defaultdict(list)
    for box in boxes:
        box.row = max((source.row + 1 for source in box.sources), default=0)
        rows[box.row].append(box)
    for _, row in sorted(rows.items()):
        wanted = {box: sum(source.x for source in box.sources) / max(len(box.sources), 1) for box in row}
        right = float("-inf")
        for box in sorted(row, key=wanted.__getitem__):
            box.x = max(wanted[box], right + GAP + box.width / 2)
            right = box.x + box.width / 2
        drift = sum(box.x - wanted[box] for box in row) / len(row)
        for box in row:
            box.x -= drift


def _edge(source: _Box, target: _Box) -> str:
    """An edge that skips rows swings out, so that the boxes between do not hide it."""
    top, bottom = source.row * ROW_HEIGHT + BOX_HEIGHT, target.row * ROW_HEIGHT
    swing = 0 if target.row == source.row + 1 else MAX_LETTERS * LETTER_WIDTH * 0.8
    middle = f"{source.x + swing:.0f} {top + GAP} {target.x + swing:.0f} {bottom - GAP}"
    return f'<path d="M{source.x:.0f} {top} C{middle} {target.x:.0f} {bottom}" fill="none" stroke="#888"/>'


def _drawn(box: _Box) -> str:
    return (
        f'<g transform="translate({box.x:.0f} {box.row * ROW_HEIGHT})"><title>{_text(box.title)}: {_text(box.detail)}'
        f'</title><rect x="{-box.width / 2:.0f}" width="{box.width:.0f}" height="{BOX_HEIGHT}" rx="6" '
        f'fill="{FILLS[box.kind]}" stroke="#888"/>'
        f'<text y="16" font-weight="bold">{_text(box.title, MAX_LETTERS)}</text>'
        f'<text y="31" fill="#555">{_text(box.detail, MAX_LETTERS)}</text></g>'
    )


def graph_as_svg(description: Mapping[str, Any]) -> str:
    boxes = _boxes(description)
    if (hidden := len(boxes) - MAX_BOXES) > 0:
        boxes[MAX_BOXES:] = [_Box("output", "and so on", f"{hidden} more", [boxes[MAX_BOXES - 1]])]
    _arrange(boxes)
    left = min((box.x - box.width / 2 for box in boxes), default=0) - GAP
    width = max((box.x for box in boxes), default=0) + MAX_LETTERS * LETTER_WIDTH * 0.7 - left
    height = max((box.row for box in boxes), default=0) * ROW_HEIGHT + BOX_HEIGHT + 2 * GAP
    shapes = [_edge(source, box) for box in boxes for source in box.sources] + [_drawn(box) for box in boxes]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="{left:.0f} {-GAP} {width:.0f} {height}" font-family="monospace" font-size="12" '
        f'text-anchor="middle">{"".join(shapes)}</svg>'
    )


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"


def profile_as_html(steps: Sequence[Any]) -> str:
    total = sum(step.seconds for step in steps)
    slowest = sorted(steps, key=lambda step: -step.seconds)[:MAX_ROWS]
    rows = (
        (
            f"{1000 * step.seconds:.4f}",
            f"{step.seconds / (total or 1):.1%}",
            step.op,
            step.kernel,
            step.results,
            step.node,
        )
        for step in slowest
    )
    shown = "slowest first" if len(slowest) == len(steps) else f"of which these are the slowest {len(slowest)}"
    return (
        f"<table><caption>{1000 * total:.4g} ms in {len(steps)} steps, {shown}</caption>"
        f"<thead>{_row('th', ('ms', 'share', 'op', 'kernel', 'results', 'node'))}</thead>"
        f"<tbody>{''.join(_row('td', cells) for cells in rows)}</tbody></table>"
    )
