"""Precision against coverage."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from position3d_ros.evaluation.scores import RIGHT_IOU, Scores
from position3d_ros.models.result import FOUND_SCORE


def save_trust(scores: dict[str, Scores], path: Path) -> None:
    """A curve for each form, as the score that FOUND needs falls. A dot marks the one in use."""
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.add_subplot()
    for form, collected in scores.items():
        least, coverage, precision = collected.precision_by_coverage()
        (line,) = axes.plot(coverage, precision, label=form)
        axes.plot(
            coverage[least >= FOUND_SCORE][-1:], precision[least >= FOUND_SCORE][-1:], "o", color=line.get_color()
        )
    axes.set(
        xlabel="answerable sentences that get FOUND", ylabel=f"FOUND answers with IoU over {RIGHT_IOU}", xlim=(0, 1)
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(alpha=0.3)
    axes.legend(title=f"dots: a score of {FOUND_SCORE}", loc="lower left")
    figure.savefig(path, dpi=110)
