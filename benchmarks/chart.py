"""Draw docs/benchmarks.svg from the first table of docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def draw():
    import matplotlib.pyplot as plt

    table = re.search(r"(^\|.*\n)+", (DOCS / "benchmarks.md").read_text("utf-8"), re.MULTILINE)[0]
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table.splitlines()[2:]]
    ratios = [float(row[6].strip("*x")) for row in rows]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ogive", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8.5, 0.27 * len(rows) + 0.6), layout="constrained")
    bars = axes.barh([row[1] for row in rows], ratios, color="#3b6ea5")
    labels = [f"{ratio:g}x {row[4]}" for ratio, row in zip(ratios, rows, strict=True)]
    axes.bar_label(bars, labels, padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.5, 9 * max(ratios)), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1x", "2x", "5x", "10x", "20x", "50x"])
    axes.set_xlabel("speed, as a multiple of the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "benchmarks.svg", metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    draw()
