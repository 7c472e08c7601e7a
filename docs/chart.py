"""Draws docs/performance.svg from the tables in docs/performance.md. Needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
PEERS = {"Unedited models": "PyTorch", "Softmax": "torch.softmax", "Convolution": "cuDNN", "Batch norm": "PyTorch"}
COLOURS = ["#2a6fb0", "#6aa5d6", "#b3d1ea"]


def table(section):
    """Of the section's first table: the names of the ratio columns, and each row's label and ratios."""
    text = re.search(rf"^## {section}\n(.*?)^## ", (HERE / "performance.md").read_text(), re.MULTILINE | re.DOTALL)[1]
    head, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in re.search(r"(\n\|.*)+", text)[0].strip().splitlines()
    )
    ratios = {row[0]: [float(ratio) for ratio in re.findall(r"\*\*([\d.]+)x\*\*", " ".join(row))] for row in rows}
    return [name for name, cell in zip(head, rows[0], strict=True) if "**" in cell], ratios


def draw(axes, section):
    columns, rows = table(section)
    height = 0.8 / len(columns)
    for index, column in enumerate(columns):
        places = [row + (index + 0.5) * height - 0.4 for row in range(len(rows))]
        bars = axes.barh(
            places, [ratios[index] for ratios in rows.values()], height, label=column, color=COLOURS[index]
        )
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="#555555", linewidth=0.8, linestyle="--", zorder=0)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_title(section, loc="left", fontweight="bold")
    axes.set_xlabel(f"our speed over {PEERS[section]}'s")
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    if len(columns) > 1:
        axes.legend(frameon=False, fontsize=8, loc="best")


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9})
    mosaic = [["Unedited models", "Softmax"], ["Convolution", "Softmax"], ["Convolution", "Batch norm"]]
    figure, panels = plt.subplot_mosaic(mosaic, figsize=(10, 7), layout="constrained", height_ratios=[4, 2, 3])
    for section, axes in panels.items():
        draw(axes, section)
    figure.savefig(HERE / "performance.svg", metadata={"Date": None, "Creator": None})
