"""Draws the README's chart from the table of models in docs/performance.md."""

import re
import statistics
from collections import defaultdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
BATCHES = {"1": "#9db8d9", "8": "#1f5fa8"}


def speed_ups() -> dict[str, dict[str, float]]:
    """By model and batch size; the geometric mean where a model comes from several exporters."""
    section = (DOCS / "performance.md").read_text().split("\n## ")[1]
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for model, batch, speed_up in re.findall(r"^\| (\w+)[-\w]* \| (\d+) \|.*?\|.*?\| ([\d.]+) \|", section, re.M):
        found[model][batch].append(float(speed_up))
    return {model: {batch: statistics.geometric_mean(own[batch]) for batch in BATCHES} for model, own in found.items()}


def main() -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    models = speed_ups()
    axes = (figure := Figure(figsize=(8, 2.6), layout="constrained")).subplots()
    for shift, (batch, colour) in zip((-0.2, 0.2), BATCHES.items(), strict=True):
        places, heights = [at + shift for at in range(len(models))], [own[batch] for own in models.values()]
        axes.bar_label(axes.bar(places, heights, 0.4, color=colour, label=f"batch {batch}"), fmt="%.2f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_xticks(range(len(models)), list(models))
    axes.set_ylabel("times faster than\nONNX Runtime")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=len(BATCHES))
    figure.savefig(DOCS / "speed.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


if __name__ == "__main__":
    main()
