"""Draws the mounts suite from a run's JSON: python3 -m bench.chart RUN.json > docs/speed.svg"""

import json
import sys
from html import escape
from pathlib import Path

from .judging import EVERY_PEER, RIVALS
from .report import number
from .results import Figure, Metric, Results, Sample

ROWS: list[tuple[str, Metric, str]] = [
    ("untar", "saved_s", "tar x, 18,000 files"),
    ("clone", "saved_s", "git clone"),
    ("npm", "saved_s", "npm ci"),
    ("write-large", "saved_s", "Write 1 GiB"),
    ("read", "returned_s", "Read every file"),
    ("cold-read", "returned_s", "The same, cold"),
    ("read-large", "returned_s", "Read 1 GiB, cold"),
]
CAPTION = (
    "Seconds, at 20 ms a request. Writes count until they are in the bucket. Each row has its own scale."
)
WIDTH, BARS_LEFT, BARS_WIDTH, LINE, GAP = 720, 160, 400, 16, 12
COLOURS = {"ext4": "#9aa4b2", "agentfs": "#1f6feb"}
PEER_COLOUR = "#d98324"


def load(path: Path) -> Results:
    results = Results()
    for row, systems in json.loads(path.read_text())["samples"].items():
        for system, samples in systems.items():
            for sample in samples:
                results.add(row, system, Sample(**sample))
    return results


def bars(results: Results, row: str, metric: Metric) -> dict[str, Figure]:
    """The disk, agentfs, and the fastest peer that finished or else the rival that was stopped first."""
    peers = {
        peer: figure
        for peer in EVERY_PEER
        if (figure := results.median(row, peer, metric))
        if not results.problem(row, peer) and (peer in RIVALS or not figure.is_lower_bound)
    }
    fastest = sorted(peers.items(), key=lambda item: (item[1].is_lower_bound, item[1].value))[:1]
    ours = {
        "ext4": results.median(row, "ext4", "returned_s"),
        "agentfs": results.median(row, "agentfs", metric),
    }
    return {name: figure for name, figure in [*ours.items(), *fastest] if figure}


def text(x: float, y: float, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y + LINE - 4:.0f}">{escape(words)}</text>'


def draw(results: Results) -> str:
    parts = [text(GAP, GAP, CAPTION)]
    y = LINE + 2 * GAP
    for row, metric, title in ROWS:
        figures = bars(results, row, metric)
        parts.append(text(GAP, y, title))
        for system, figure in figures.items():
            width = BARS_WIDTH * figure.value / max(each.value for each in figures.values())
            colour = COLOURS.get(system, PEER_COLOUR)
            box = f'width="{width:.0f}" height="{LINE - 2}"'
            parts += [
                f'<rect x="{BARS_LEFT}" y="{y + 1}" {box} fill="{colour}"/>',
                text(BARS_LEFT + width + 6, y, f"{system} {number(figure, metric)}"),
            ]
            y += LINE
        y += GAP
    size = f'width="{WIDTH}" height="{y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    print(draw(load(Path(sys.argv[1]))))
