"""The ratios as a bar chart."""

import sys
from pathlib import Path

from .host import CACHE, sh
from .tables import Machines, cores, measured, times

LIBRARIES = CACHE / f"python{sys.version_info.major}.{sys.version_info.minor}"
COLOURS = ("#9ecae1", "#2171b5", "#08306b")
TICKS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)
WIDTH_INCHES, ROW_INCHES, MARGIN_INCHES = 8, 0.27, 1.3
BARS_SHARE = 0.84  # of a row's height


def prepare() -> None:
    if not (LIBRARIES / "matplotlib").exists():
        sh(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-warn-conflicts",
            "--target",
            LIBRARIES,
            "matplotlib",
        )


def draw(machines: Machines, path: Path) -> None:
    prepare()
    sys.path.insert(0, str(LIBRARIES))
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = [row for row in measured(machines) if row.in_mean and any(each.ratio(row) for each in machines)]
    # Text stays text, and the same results give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hata", "font.size": 9}):
        figure = Figure(figsize=(WIDTH_INCHES, MARGIN_INCHES + ROW_INCHES * len(rows)), layout="constrained")
        axes, height = figure.subplots(), BARS_SHARE / len(machines)
        axes.set_xscale("log")
        axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
        for index, each in enumerate(machines):
            ratios = {at + (index + 0.5) * height: ratio for at, row in enumerate(rows) if (ratio := each.ratio(row))}
            if mean := each.mean(rows):
                label = f"{cores(each.smp)}: geometric mean {times(mean[0])}×"
                lengths = [ratio - 1 for ratio in ratios.values()]
                bars = axes.barh(
                    list(ratios), lengths, height, left=1, color=COLOURS[index % len(COLOURS)], label=label
                )
                axes.bar_label(bars, [times(ratio) for ratio in ratios.values()], padding=2, fontsize=7)
        labels = [row.name + (" (has a floor)" if row.floor else "") for row in rows]
        axes.set_yticks([at + BARS_SHARE / 2 for at in range(len(rows))], labels)
        axes.use_sticky_edges = False
        axes.autoscale()
        axes.set_ylim(len(rows), BARS_SHARE - 1)
        axes.minorticks_off()
        axes.tick_params(length=0, labeltop=True)
        axes.grid(axis="x", color="#dddddd")
        axes.set_axisbelow(True)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.spines[:].set_visible(False)
        figure.suptitle("Hata's speed against the best peer of each row, under software emulation")
        figure.legend(loc="outside lower center", ncols=len(machines), frameon=False)
        figure.savefig(path, metadata={"Date": None})
