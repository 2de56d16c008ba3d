"""Draws the README's chart from the first two tables of models in docs/performance.md."""

import math
import re
import statistics
from collections import defaultdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
PEERS = {"ONNX Runtime": "#1f5fa8", "OpenVINO": "#9db8d9"}


def speed_ups(section: str) -> dict[str, dict[str, float]]:
    """By model and peer, as the geometric mean over the batch sizes, and over the model's files that the peer ran."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for model, own, *peers in re.findall(r"^\| (\w+)[-\w]* \| \d+ \| ([\d.]+) \| (\S+) \| (\S+) \|", section, re.M):
        for peer, time in zip(PEERS, peers, strict=True):
            if time != "refused":
                found[model][peer].append(float(time) / float(own))
    return {
        model: {peer: statistics.geometric_mean(own[peer]) if peer in own else math.nan for peer in PEERS}
        for model, own in found.items()
    }


def main() -> None:
    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif", "font.size": 9}
    )
    tables = [speed_ups(section) for section in (DOCS / "performance.md").read_text().split("\n## ")[1:3]]
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, 2, width_ratios=[len(each) for each in tables])
    for axes, models, title in zip(panels, tables, ("float32", "quantised"), strict=True):
        for shift, (peer, colour) in zip((-0.2, 0.2), PEERS.items(), strict=True):
            places, heights = [at + shift for at in range(len(models))], [own[peer] for own in models.values()]
            axes.bar_label(axes.bar(places, heights, 0.4, color=colour, label=peer), fmt="%.1f", fontsize=8)
        axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
        axes.set_xticks(range(len(models)), list(models), rotation=30, ha="right")
        axes.set_title(title)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("times faster than the peer")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", frameon=False, ncols=len(PEERS))
    figure.savefig(DOCS / "speed.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
