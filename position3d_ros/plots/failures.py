"""A contact sheet shows the worst answers of an evaluation."""

from pathlib import Path

from position3d_ros.evaluation.scores import ScoredCase
from position3d_ros.plots.pictures import Highlight, Overview, Panel, save_panels

FAILED_BELOW = 0.5  # IoU
MAX_PANELS = 60


class FailureSheet:
    """This keeps the worst failures. Among equals it prefers those that were FOUND, on which an arm would move."""

    def __init__(self) -> None:
        self._worst: list[tuple[tuple[bool, float], Panel]] = []
        self._overview: tuple[str, Overview] | None = None

    def __len__(self) -> int:
        return len(self._worst)

    def add(self, case: ScoredCase) -> None:
        outcome, cloud = case.outcome, case.scene.cloud
        if outcome.score >= FAILED_BELOW or cloud is None:
            return
        if self._overview is None or self._overview[0] != outcome.scene:
            self._overview = (outcome.scene, Overview.of(case.scene))
        highlights = [Highlight.of(case.scene, found) for found in case.guess]
        truth = cloud.select(case.truth & cloud.valid()).xyz
        panel = Panel(
            self._overview[1], outcome.text, outcome.status, highlights, truth, f"{outcome.score:.2f}  {outcome.scene}"
        )
        self._worst.append(((outcome.status != "FOUND", outcome.score), panel))
        self._worst = sorted(self._worst, key=lambda entry: entry[0])[:MAX_PANELS]

    def save(self, path: Path) -> None:
        save_panels([panel for _, panel in self._worst], path, columns=5)
