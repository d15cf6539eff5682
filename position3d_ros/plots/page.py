"""On this web page a user turns a cloud, types sentences, and sees the answers and where the model looked."""

import html
import threading
from typing import Any

import numpy as np
import viser

from position3d_ros.appearance.crops import point_spacing
from position3d_ros.errors import TextError
from position3d_ros.geometry.boxes import BOX_EDGES
from position3d_ros.grounder import Grounder
from position3d_ros.models.model import HeatMap
from position3d_ros.models.result import GroundedObject, Result, Status
from position3d_ros.models.scene import Scene
from position3d_ros.plots.answer_text import answer_lines
from position3d_ros.plots.explanations import heat_colours
from position3d_ros.segmentation.surface import GREY

_MAX_POINTS = 500_000
_FOUND, _OTHER = np.array([0, 184, 92]), np.array([240, 144, 0])
_WORTH_SHOWING = 0.05  # an alternative's score, for a box in the scene
_FIELD = np.radians(55)
_ANSWER = "the answer"


class _LocalServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any page in the user's browser could ask viser to open a public tunnel to this one."""


class Page:
    """The page is served on localhost only. It shows the scene upright, from its viewpoint."""

    def __init__(self, grounder: Grounder, scene: Scene, port: int) -> None:
        assert scene.cloud is not None
        self._grounder, self._scene, self._lock = grounder, scene, threading.Lock()
        valid = np.flatnonzero(scene.cloud.valid())
        self._shown = valid[:: 1 + len(valid) // _MAX_POINTS]
        points = scene.cloud.select(self._shown)
        xyz = self._upright(points.xyz)
        self._rgb = np.full(xyz.shape, GREY, np.uint8) if points.rgb is None else points.rgb
        self._views = {_ANSWER: self._rgb}
        self._marks: list[Any] = []
        self._last: Result | None = None

        self.server = server = _LocalServer("127.0.0.1", port, "position3d", verbose=False)
        server.gui.configure_theme(control_width="large", show_share_button=False, show_logo=False)
        server.initial_camera.position, server.initial_camera.look_at = (0, 0, 0), np.median(xyz, axis=0)
        server.initial_camera.fov = _FIELD
        size = 1.6 * point_spacing(xyz)
        self._points = server.scene.add_point_cloud(
            "/cloud", xyz, self._rgb, point_size=size, precision="float32", point_shading="flat"
        )
        with server.gui.add_form(None) as form:
            sentence = server.gui.add_text("Sentence", "", hint="Press Enter to ask")
            server.gui.add_button("Ask").on_click(lambda _: form.submit())
        form.on_submit(lambda _: self.ask(sentence.value))
        self._view = server.gui.add_dropdown("Show", [_ANSWER])
        self._view.on_update(lambda _: self._paint())
        self.report = server.gui.add_html("")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server.get_port()}"

    def ask(self, text: str) -> None:
        with self._lock:
            while self._marks:
                self._marks.pop().remove()
            try:
                result, prediction = self._grounder.answer(self._scene, text, self._last)
            except TextError as error:
                self._show([str(error)], self._rgb, [])
                return
            self._last, rgb = result, self._rgb.copy()
            for found in result.objects + result.alternatives:
                if found in result.objects or (found.score >= _WORTH_SHOWING and result.status is not Status.NOT_FOUND):
                    self._mark(found, _FOUND if found in result.objects else _OTHER, rgb)
            self._show([text, *answer_lines(result)], rgb, prediction.explain() if prediction else [])

    def _mark(self, found: GroundedObject, colour: np.ndarray, rgb: np.ndarray) -> None:
        own, corners, scene = np.isin(self._shown, found.indices), self._upright(found.box.corners()), self.server.scene
        rgb[own] = (rgb[own] + colour) // 2
        edges = scene.add_line_segments(
            f"/box{found.id}", corners[BOX_EDGES], colour.astype(np.uint8), thickness=2, thickness_units="screen"
        )
        label = scene.add_label(
            f"/label{found.id}",
            f"{found.id}: {found.score:.2f}",
            position=corners[1::2].mean(0),
            anchor="bottom-center",
        )
        self._marks += [edges, label]

    def _show(self, lines: list[str], rgb: np.ndarray, heat_maps: list[HeatMap]) -> None:
        self._views = {_ANSWER: rgb} | {one.title: heat_colours(self._scene, one, self._shown) for one in heat_maps}
        self._view.options = list(self._views)
        self._paint()
        self.report.content = "".join(
            f'<p style="margin:.4em 1em;font-size:.8em">{html.escape(line)}</p>' for line in lines
        )

    def _paint(self) -> None:
        self._points.colors = self._views.get(self._view.value, self._views[_ANSWER])

    def _upright(self, xyz: np.ndarray) -> np.ndarray:
        return ((xyz - self._scene.viewpoint) @ self._scene.axes.T).astype(np.float32)
