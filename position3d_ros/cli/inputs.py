"""A command's cloud is read here, from a file, a bag or a depth image."""

from argparse import Namespace

from position3d_ros.cloud.io.bags import read_bag
from position3d_ros.cloud.io.files import is_bag, reading
from position3d_ros.cloud.io.pictures import read_depth, read_picture
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import CloudError

_DEPTH_SUFFIXES = (".png", ".pgm", ".pfm", ".tif", ".tiff", ".exr", ".jpg", ".jpeg")


def read_input(options: Namespace) -> PointCloud:
    """Read the cloud that the options name. A file has one unit, so --scale and --depth-scale mean the same for it."""
    scale = options.depth_scale if options.scale is None else options.scale
    if is_bag(options.cloud):
        if options.intrinsics or options.color:
            raise CloudError(
                "--intrinsics and --color are for depth images in files; a bag has --topic and --color-topic"
            )
        raw = read_bag(
            options.cloud,
            options.topic,
            options.at or 0.0,
            scale=options.scale,
            depth_scale=options.depth_scale,
            colour_topic=options.color_topic,
        )
        cloud = PointCloud.from_raw(raw)
    elif options.topic or options.at or options.color_topic:
        raise CloudError(f"--topic, --color-topic and --at are for bags, and {options.cloud} is none")
    elif options.intrinsics:
        cloud = _from_images(options, scale)
    elif options.color or options.cloud.suffix.lower() in _DEPTH_SUFFIXES:
        raise CloudError("a depth image needs --intrinsics FX FY CX CY")
    else:
        cloud = PointCloud.read(options.cloud, scale=scale)
    cloud.check()
    return cloud.replaced(up=options.up, viewpoint=options.viewpoint or cloud.viewpoint)


def _from_images(options: Namespace, scale: float | None) -> PointCloud:
    fx, fy, cx, cy = options.intrinsics
    with reading(options.cloud):
        depth, rgb = read_depth(options.cloud), None
    if options.color:
        with reading(options.color):
            rgb = read_picture(options.color)
    return PointCloud.from_depth(depth, [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], rgb, scale)
