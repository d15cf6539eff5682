"""This figure plots precision against coverage, and how well a score predicts the chance of being right."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from position3d_ros.evaluation.outcomes import RIGHT_IOU, Scores, reliability


def save_calibration(scores: dict[str, Scores], found_score: float, path: Path) -> None:
    """Draw a curve for each form, as the threshold for FOUND falls. A dot marks the threshold in use."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    tradeoff_axes, calibration_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    calibration_axes.plot([0.3, 1], [0.3, 1], ":", color="grey")
    for form, collected in scores.items():
        thresholds, coverage, precision = collected.precision_by_coverage()
        (line,) = tradeoff_axes.plot(coverage, precision, label=form)
        tradeoff_axes.plot(
            coverage[thresholds >= found_score][-1:],
            precision[thresholds >= found_score][-1:],
            "o",
            color=line.get_color(),
        )
        bands = reliability(collected.headline)
        calibration_axes.plot([band[0] for band in bands], [band[1] for band in bands], ".-", color=line.get_color())
    tradeoff_axes.set(
        xlabel="answerable sentences that get FOUND", ylabel=f"FOUND answers with IoU over {RIGHT_IOU}", xlim=(0, 1)
    )
    calibration_axes.set(xlabel="score of an answer without a rival", ylabel="right")
    for axis in (tradeoff_axes.xaxis, tradeoff_axes.yaxis, calibration_axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    for axes in (tradeoff_axes, calibration_axes):
        axes.grid(alpha=0.3)
    tradeoff_axes.legend(title=f"dots: a score of {found_score}", loc="lower left")
    figure.savefig(path, dpi=110)
