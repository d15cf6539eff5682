"""Precision against coverage, and how well a score tells the chance of being right."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from position3d_ros.evaluation.scores import RIGHT_IOU, Scores, reliability


def save_trust(scores: dict[str, Scores], found_score: float, path: Path) -> None:
    """A curve for each form, as the score that FOUND needs falls. A dot marks the one in use."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    trade, honesty = figure.subplots(1, 2, width_ratios=(3, 2))
    honesty.plot([0.3, 1], [0.3, 1], ":", color="grey")
    for form, collected in scores.items():
        least, coverage, precision = collected.precision_by_coverage()
        (line,) = trade.plot(coverage, precision, label=form)
        trade.plot(
            coverage[least >= found_score][-1:], precision[least >= found_score][-1:], "o", color=line.get_color()
        )
        bands = reliability(collected.outcomes)
        honesty.plot([band[0] for band in bands], [band[1] for band in bands], ".-", color=line.get_color())
    trade.set(
        xlabel="answerable sentences that get FOUND", ylabel=f"FOUND answers with IoU over {RIGHT_IOU}", xlim=(0, 1)
    )
    honesty.set(xlabel="score of an answer without a rival", ylabel="right")
    for axis in (trade.xaxis, trade.yaxis, honesty.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    for axes in (trade, honesty):
        axes.grid(alpha=0.3)
    trade.legend(title=f"dots: a score of {found_score}", loc="lower left")
    figure.savefig(path, dpi=110)
