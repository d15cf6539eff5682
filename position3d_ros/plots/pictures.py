"""A cloud is drawn from its viewpoint, with objects marked."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import ndimage

from position3d_ros.appearance.crops import point_spacing
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import BOX_EDGES, Box
from position3d_ros.geometry.camera import look_at
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.splatting import project, splat
from position3d_ros.models.result import GroundedObject, Result, Status
from position3d_ros.models.scene import Scene

_WIDTH, _HEIGHT = 640, 480
_MAX_POINTS = 1_000_000
_BACKGROUND = 235
_STATUS_COLOURS = {"FOUND": "#00b85c", "AMBIGUOUS": "#f09000", "NOT_FOUND": "#777777"}
_TRUTH_COLOUR = "#ff2fd0"


class Overview:
    """An overview is a picture of the points, rendered from the viewpoint."""

    def __init__(self, cloud: PointCloud, viewpoint: np.ndarray, up: np.ndarray) -> None:
        valid = np.flatnonzero(cloud.valid())
        points = cloud.select(valid[:: 1 + len(valid) // _MAX_POINTS])
        xyz = (points.xyz - viewpoint).astype(np.float32)
        self.viewpoint, self.axes = viewpoint, look_at(unit(xyz).mean(0), up)
        for _ in range(2):  # aim at the middle of the outline
            local = xyz @ self.axes.T
            low, high = np.percentile(local[:, :2] / local[:, 2:].clip(1e-3), [0.3, 99.7], axis=0).clip(-1.5, 1.5)
            self.axes = look_at(np.array([*(low + high) / 2, 1]) @ self.axes, up)
        self.focal = float(np.min([_WIDTH, _HEIGHT] / (high - low + 1e-6))) / 1.03
        distance = float(np.median(np.linalg.norm(xyz, axis=1)))
        self.spacing = float(np.clip(point_spacing(xyz) / distance * self.focal, 0.8, 12))
        self.thickness = 0.02 * distance
        index, projected = project(xyz, self.axes, self.focal, _WIDTH, _HEIGHT, 0.0)
        # Without colour, nearer is lighter.
        colours = (
            points.rgb[index] if points.rgb is not None else np.tile(130 * distance / projected[:, 2:], 3).clip(30, 210)
        )
        picture, covered = splat(projected, colours.astype(np.float32), _WIDTH, _HEIGHT, self.spacing, self.thickness)
        self.picture = np.where(covered[..., None], picture, _BACKGROUND).astype(np.uint8)

    @classmethod
    def of(cls, scene: Scene, recoloured: PointCloud | None = None) -> "Overview":
        assert scene.cloud is not None
        return cls(recoloured or scene.cloud, scene.viewpoint, scene.up + 0.1 * scene.axes[1])

    def pixels(self, xyz: np.ndarray) -> np.ndarray:
        """Return the columns and rows [N, 2] of points [N, 3]."""
        local = (xyz - self.viewpoint) @ self.axes.T
        return self.focal * local[:, :2] / local[:, 2:].clip(1e-3) + np.array([_WIDTH - 1, _HEIGHT - 1]) / 2

    def silhouette(self, xyz: np.ndarray) -> np.ndarray:
        """Return the mask [H, W] of the pixels that the points cover."""
        _, projected = project((xyz - self.viewpoint).astype(np.float32), self.axes, self.focal, _WIDTH, _HEIGHT, 0.0)
        return splat(
            projected, np.ones((len(projected), 1), np.float32), _WIDTH, _HEIGHT, 0.6 * self.spacing, self.thickness
        )[1]


@dataclass(frozen=True, eq=False)
class Highlight:
    xyz: np.ndarray  # [N, 3]
    box: Box

    @classmethod
    def of(cls, scene: Scene, found: GroundedObject) -> "Highlight":
        assert scene.cloud is not None
        return cls(scene.cloud.select(found.indices).xyz, found.box)


@dataclass(frozen=True, eq=False)
class Panel:
    overview: Overview
    text: str
    status: str = ""
    highlights: Sequence[Highlight] = ()
    truth: np.ndarray | None = None  # [N, 3], the points that were meant
    note: str = ""
    mark: np.ndarray | None = None  # [3], a position to show


def answer_panel(scene: Scene, text: str, result: Result) -> Panel:
    """Make a panel of the objects, or of the rivals that make the answer ambiguous."""
    shown = result.objects
    if result.status is Status.AMBIGUOUS:
        shown = result.alternatives[: result.contenders]
    return Panel(Overview.of(scene), text, result.status.name, [Highlight.of(scene, found) for found in shown])


def save_panels(panels: list[Panel], path: Path, columns: int = 4) -> None:
    """Save a grid of answers; the suffix of `path` chooses the format."""
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.4 * columns, 3.75 * rows), layout="constrained")
    for number, panel in enumerate(panels):
        _draw(figure.add_subplot(rows, columns, number + 1), panel)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a character that the font lacks shows as a box
        figure.savefig(path, dpi=160 if len(panels) == 1 else 100)


def _draw(axes: Axes, panel: Panel) -> None:
    overview, colour = panel.overview, _STATUS_COLOURS.get(panel.status, "white")
    picture = overview.picture / 255
    for highlight in panel.highlights:
        inside = overview.silhouette(highlight.xyz)
        picture[inside] = 0.65 * picture[inside] + 0.35 * np.array(to_rgb(colour))
        corners = overview.pixels(highlight.box.corners())
        axes.plot(*corners[BOX_EDGES].transpose(2, 1, 0), color=colour, linewidth=1.2)
        axes.plot(
            *overview.pixels(highlight.xyz.mean(0)[None]).T, "o", color="white", markeredgecolor="black", markersize=5
        )
    if panel.truth is not None:
        inside = overview.silhouette(panel.truth)
        picture[ndimage.binary_dilation(inside, iterations=3) & ~inside] = to_rgb(_TRUTH_COLOUR)
    if panel.mark is not None:
        axes.plot(*overview.pixels(panel.mark[None]).T, "*", color="white", markeredgecolor="black", markersize=13)
    axes.imshow(picture)
    axes.set(xlim=(0, _WIDTH - 1), ylim=(_HEIGHT - 1, 0))
    axes.set_axis_off()
    title = textwrap.fill(panel.text, 54, max_lines=2, placeholder=" …")
    axes.set_title(title, fontsize=10, parse_math=False)
    label = {"facecolor": colour, "edgecolor": "none", "pad": 3}
    axes.text(
        10,
        12,
        f"{panel.status} {panel.note}".strip(),
        color="white",
        fontsize=9,
        va="top",
        bbox=label,
        parse_math=False,
    )
