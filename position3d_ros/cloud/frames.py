"""A posed frame holds one colour image and one depth image, with the camera's intrinsics and pose."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import CloudError
from position3d_ros.geometry.camera import fit_camera, fit_projection, look_at, pixel_grid, pixel_rays
from position3d_ros.geometry.neighbours import nearest, unit
from position3d_ros.geometry.poses import moved, pose_of
from position3d_ros.geometry.visibility import visibility_of

_DEPTH_TOLERANCE = 0.04  # m; a point this near the measured depth is the one that the pixel shows
_MAX_SLOPE = 2.0  # of a ray that a pinhole camera takes in
_AXIAL = 0.87  # the cosine within which a camera is taken to look along an axis
_MAX_SIDE = 1000  # pixels, of a picture that is made up for loose points


@dataclass(frozen=True, eq=False)
class PosedFrame:
    """An RGB-D frame, and where the camera was when it was taken."""

    rgb: np.ndarray  # [H, W, 3], uint8
    depth: np.ndarray  # [h, w], metres; 0 or NaN for none
    intrinsics: np.ndarray  # [3, 3], of the depth image
    pose: np.ndarray  # [4, 4], from the camera's optical frame to the cloud's
    colour_intrinsics: np.ndarray | None = None  # [3, 3]; by default the picture shows what the depth image does

    def __post_init__(self) -> None:
        if self.rgb.ndim != 3 or self.rgb.shape[2] != 3 or self.rgb.dtype != np.uint8:
            raise CloudError(f"a frame's rgb must be uint8 of shape [H, W, 3], not {self.rgb.dtype} {self.rgb.shape}")
        if self.depth.ndim != 2 or self.depth.dtype.kind != "f":
            raise CloudError(
                f"a frame's depth must be floats [H, W] in metres, not {self.depth.dtype} {self.depth.shape}"
            )
        for name, size in (("intrinsics", 3), ("pose", 4), ("colour_intrinsics", 3)):
            matrix = getattr(self, name)
            if matrix is not None and (np.shape(matrix) != (size, size) or not np.isfinite(matrix).all()):
                raise CloudError(f"a frame's {name} must be a finite {size}x{size} matrix")

    @classmethod
    def from_cloud(cls, cloud: PointCloud, pose: np.ndarray) -> "PosedFrame":
        """Recover the RGB-D frame of one camera's cloud, black without colour. `pose` is that of the cloud's frame.

        An organised cloud may be in any frame. Any other is seen from its viewpoint, or else from its origin.
        """
        cloud.check()
        valid = np.flatnonzero(mask := cloud.valid())
        xyz, picture = cloud.xyz.reshape(-1, 3).take(valid, 0), None
        if cloud.xyz.ndim == 3 and (fitted := fit_camera(cloud.xyz, mask)):
            centre, axes = fitted
            # The fit finds an optical frame only roughly.
            optical = np.linalg.norm(centre) < 0.01 and np.allclose(axes, np.eye(3), atol=0.05)
            camera, picture = np.eye(4) if optical else pose_of(axes.T, centre), cloud.rgb_or_black()
        else:
            centre = np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint
            gaze = unit(unit(xyz[:: 1 + len(xyz) // 2000] - centre).mean(0))
            gaze = np.rint(gaze) if max(gaze[0], gaze[2]) > _AXIAL else gaze  # an optical frame, or a body's
            camera = pose_of(np.eye(3) if gaze[2] == 1 else look_at(gaze, np.array([0.0, 0, 1])).T, centre)
        local = moved(xyz, np.linalg.inv(camera))
        inside = np.flatnonzero(np.maximum(np.abs(local[:, 0]), np.abs(local[:, 1])) < _MAX_SLOPE * local[:, 2])
        if len(inside) < 3:
            raise CloudError("the cloud is no camera's view: hardly a point lies ahead of its origin")
        local = local.take(inside, 0)
        if picture is None:
            inside, local, rows, columns = _on_grid(inside, local)
            picture = np.zeros((rows.max() + 1, columns.max() + 1, 3), np.uint8)
            picture[rows, columns] = cloud.select(valid[inside]).rgb_or_black()
        else:
            rows, columns = np.divmod(valid[inside].astype(np.int32), cloud.shape[1])
        depth, intrinsics = np.zeros(picture.shape[:2], np.float32), fit_projection(local, rows, columns)
        depth[rows, columns] = local[:, 2]
        if abs(np.linalg.det(intrinsics)) < 1e-6:
            raise CloudError("the cloud is no camera's view: its points lie along one line of sight")
        return cls(picture, depth, intrinsics, pose @ camera)

    @cached_property
    def aligned(self) -> np.ndarray:
        """The colour [h, w, 3] at each pixel of the depth image."""
        if self.colour_intrinsics is None and self.rgb.shape[:2] == self.depth.shape:
            return self.rgb
        places = self._in_picture(pixel_rays(self.intrinsics, *self.depth.shape))
        size = np.array(self.rgb.shape[1::-1])
        columns, rows = (places * size).astype(int).clip(0, size - 1).T
        return self.rgb[rows.T, columns.T]

    def points(self, max_depth: float) -> tuple[np.ndarray, np.ndarray]:
        """Back-project the pixels that have depth to points [N, 3] in the optical frame, with their colours."""
        kept = ((self.depth > 0) & (self.depth < max_depth)).ravel()
        xyz = pixel_rays(self.intrinsics, *self.depth.shape) * self.depth[..., None]
        return xyz.reshape(-1, 3).compress(kept, 0), self.aligned.reshape(-1, 3).compress(kept, 0)

    def visibility_of(self, xyz: np.ndarray, rgb: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Label points [N, 3] as `geometry.visibility` does, and give their flat pixels in the depth image."""
        projection = self.intrinsics @ np.linalg.inv(self.pose)[:3]
        rgb = np.zeros(xyz.shape, np.uint8) if rgb is None else rgb
        # One layout and one type for each, so that the kernel is compiled once.
        arrays = ((xyz, "f4"), (rgb, "u1"), (projection, "f8"), (self.depth, "f4"), (self.aligned, "u1"))
        return visibility_of(*(np.require(values, kind, ["C", "W"]) for values, kind in arrays))

    def project_visible(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the points [N, 3] the picture shows, and where: across and down [K, 2], each from 0 to 1."""
        local = (xyz - self.pose[:3, 3]) @ self.pose[:3, :3]
        ahead = np.flatnonzero(local[:, 2] > 0)
        rays, depth_size = local[ahead] / local[ahead, 2:], np.array(self.depth.shape[::-1])
        in_depth, in_picture = (rays @ self.intrinsics[:2].T + 0.5) / depth_size, self._in_picture(rays)
        inside = np.flatnonzero((np.abs(np.hstack([in_depth, in_picture]) - 0.5) < 0.5).all(1))
        columns, rows = (in_depth[inside] * depth_size).astype(int).T
        measured = self.depth[rows, columns]
        seen = inside[(measured > 0) & (np.abs(measured - local[ahead[inside], 2]) < _DEPTH_TOLERANCE)]
        return ahead[seen], in_picture[seen]

    def _in_picture(self, rays: np.ndarray) -> np.ndarray:
        if self.colour_intrinsics is None:
            return (rays @ self.intrinsics[:2].T + 0.5) / self.depth.shape[::-1]
        return (rays @ self.colour_intrinsics[:2].T + 0.5) / self.rgb.shape[1::-1]


def _on_grid(index: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Loose points of an optical frame and their `index`, with the nearest last, and their pixels."""
    if grid := pixel_grid(xyz):
        return index, xyz, *grid
    order = np.argsort(-xyz[:, 2])
    slopes = xyz[order, 1::-1] / xyz[order, 2:]
    sample = np.pad(slopes[:: 1 + len(slopes) // 5000], ((0, 0), (0, 1)))
    pixel = 1.2 * np.percentile(nearest(sample, 4)[0][:, -1], 80) * np.sqrt(len(sample) / len(slopes))
    rows, columns = np.rint((slopes - slopes.min(0)) / max(pixel, np.ptp(slopes) / _MAX_SIDE, 1e-6)).astype(int).T
    return index[order], xyz[order], rows, columns
