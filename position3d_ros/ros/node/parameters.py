"""The node's parameters are declared and validated here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.validate_topic_name import validate_topic_name

from position3d_ros.cloud.fusion.voxel_map import MAX_OBJECT_AGE, FusionConfig
from position3d_ros.errors import Position3DError, first_line
from position3d_ros.limits import MAX_CHARACTERS, MAX_POINTS

TOPIC = "points"
MAX_TIMEOUT = 3600.0  # s
_SHAPES = {"sphere": (1, 1), "capsule": (2, 1), "box": (1, 6)}  # how many frames and numbers each takes
_SHAPE_FORMS = "'sphere FRAME RADIUS', 'capsule FRAME FRAME RADIUS' or 'box FRAME X0 Y0 Z0 X1 Y1 Z1'"
_FUSION = FusionConfig()


class BodyPart(NamedTuple):
    shape: str
    frames: list[str]
    numbers: list[float]


def _ranged(default: float, low: float, high: float, description: str) -> Any:
    return Field(default, ge=low, le=high, description=description)


class Parameters(BaseModel):
    """A parameter file cannot hold an empty list, so [""] stands for one."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    model: str = Field(default="position3d-open", description="A model's name, or a training run's folder.")
    device: str = Field(default="auto", description="auto, cpu, cuda or cuda:N.")
    autostart: bool = Field(default=True, description="Configure and activate without being told to.")

    cloud_topics: list[str] = Field(default=[""], description="One for each camera. With no topics at all, `points`.")
    depth_topics: list[str] = Field(default=[""], description="Depth images, each with `camera_info` beside it.")
    color_topics: list[str] = Field(default=[""], description="The picture that each depth image is aligned with.")
    depth_scale: float = _ranged(0.0, 0.0, 1.0, "Metres per unit of depth. Zero: millimetres in 16UC1, else metres.")
    cloud_scale: float = _ranged(1.0, 1e-6, 1000.0, "Metres per unit of a PointCloud2's coordinates.")

    world_frame: str = Field(
        default="", description="A frame that stands still, z up. Empty: odom, world or base_link, if TF has one."
    )
    viewpoint_frame: str = Field(
        default="",
        description='Where "left" is seen from, along its x axis. Empty: the camera.',
    )
    object_frame: str = Field(
        default="grounded_object", description="Broadcast for the object, after the namespace. Empty: none."
    )
    workspace: list[float] = Field(
        default=[0.0] * 6,
        min_length=6,
        max_length=6,
        description="Two corners of the box that counts. Zeros: everywhere.",
    )
    workspace_frame: str = Field(default="", description="The workspace's frame. Empty: world_frame.")
    robot_volumes: list[str] = Field(default=[""], description=f"The robot's own body: {_SHAPE_FORMS}.")
    robot_padding: float = _ranged(0.02, 0.0, 1.0, "Metres added around each of robot_volumes.")

    fuse: bool = Field(default=False, description="Fuse the cameras' frames into a map.")
    voxel_size: float = _ranged(_FUSION.voxel_size, 0.001, 0.1, "Metres, in the map.")
    max_range: float = _ranged(_FUSION.max_range, 0.1, 30.0, "Metres of depth beyond which nothing is fused.")
    max_voxels: int = _ranged(_FUSION.max_voxels, 1000, MAX_POINTS, "Beyond these, the longest unseen are forgotten.")
    max_keyframes: int = _ranged(_FUSION.max_keyframes, 1, 1000, "Pictures kept with the map.")
    max_speed: float = _ranged(_FUSION.max_speed, 0.01, 100.0, "Metres a second; a faster camera is not fused.")
    max_turn_rate: float = _ranged(_FUSION.max_turn_rate, 0.01, 100.0, "Radians a second, likewise.")
    max_object_age: float = _ranged(MAX_OBJECT_AGE, 0.01, 1e6, "Seconds that an object may have been out of view.")

    encode_ahead: bool = Field(
        default=True, description="Encode a scene that has come to rest, before it is asked about."
    )
    update_rate: float = _ranged(5.0, 0.1, 60.0, "Frames a second that are fused for each camera, or tracked in.")
    track_patience: float = _ranged(5.0, 0.0, 3600.0, "Seconds that a tracked object may be unseen before it is lost.")
    timeout: float = _ranged(30.0, 0.01, MAX_TIMEOUT, "Seconds that a request may take, if it sets no timeout.")
    max_cloud_age: float = _ranged(2.0, 0.01, 3600.0, "Seconds that a live cloud may be old, by arrival and by stamp.")
    transform_wait: float = _ranged(0.5, 0.0, 60.0, "Seconds to wait for a transform.")
    max_points: int = _ranged(MAX_POINTS, 1, 1_000_000_000, "A larger cloud is refused.")
    max_characters: int = _ranged(MAX_CHARACTERS, 1, 100_000, "A longer sentence is refused.")
    max_waiting: int = _ranged(16, 1, 1000, "Requests that may wait at once; a further one gets BUSY.")
    max_conversations: int = _ranged(100, 1, 10_000, "Beyond these, the longest unused are forgotten.")
    max_conversation_age: float = _ranged(120.0, 0.01, 86_400.0, "Seconds for which an answer can be referred to.")

    @property
    def cameras(self) -> list[tuple[str, str | None]]:
        """Each camera's topic comes with None for a cloud, or a depth image's colour topic, which may be empty."""
        clouds, depths = ([topic for topic in topics if topic] for topics in (self.cloud_topics, self.depth_topics))
        colours = self.color_topics if any(self.color_topics) else [""] * len(depths)
        if len(colours) != len(depths):
            raise ValueError(f"color_topics has {len(colours)} topics, for {len(depths)} in depth_topics")
        return [*((topic, None) for topic in clouds), *zip(depths, colours, strict=True)] or [(TOPIC, None)]

    @property
    def body(self) -> list[BodyPart]:
        return [_body_part(text) for text in self.robot_volumes if text]

    @property
    def fusion(self) -> FusionConfig:
        return FusionConfig(**{name: getattr(self, name) for name in vars(_FUSION)})

    @model_validator(mode="after")
    def _check(self) -> "Parameters":
        if len(self.cameras) > 1 and not self.fuse:
            raise ValueError(f"there are {len(self.cameras)} cameras: set fuse to true, or keep one")
        for topic in [
            *filter(None, self.depth_topics),
            *(name for names in filter(None, self.cloud_topics + self.color_topics) for name in names.split("|")),
        ]:
            try:
                validate_topic_name(topic)
            except Exception as error:  # rclpy's own is no ValueError
                raise ValueError(f"{topic!r} is no topic name ({first_line(error)})") from error
        if any(self.workspace) and not all(a < b for a, b in zip(self.workspace[:3], self.workspace[3:], strict=True)):
            raise ValueError("workspace must be [x0, y0, z0, x1, y1, z1], with the lower corner first")
        if any(self.workspace) and not (self.workspace_frame or self.world_frame):
            raise ValueError("a workspace needs workspace_frame or world_frame")
        _ = self.body
        return self


def _body_part(text: str) -> BodyPart:
    try:
        shape, *words = text.split()
        frames, count = _SHAPES[shape]
        numbers = [float(word) for word in words[frames:]]
    except (KeyError, ValueError):
        numbers, count = [], 1
    if len(numbers) != count or not all(abs(x) < 100 for x in numbers) or (count == 1 and numbers[0] <= 0):
        raise ValueError(f"robot_volumes has {text!r}, which is not {_SHAPE_FORMS}")
    return BodyPart(shape, words[:frames], numbers)


def _checked(values: dict[str, Any]) -> Parameters:
    try:
        return Parameters.model_validate({name: list(x) if hasattr(x, "tolist") else x for name, x in values.items()})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise Position3DError(f"{first['loc'][0]}: {cause}" if first["loc"] else cause) from error


class Settings:
    """`now` holds the current parameters.

    `on_change` gets the names of those that change, and may refuse by raising.
    """

    def __init__(self, node: Node, on_change: Callable[[set[str]], None]) -> None:
        self._on_change = on_change
        fields = Parameters.model_fields
        self.now = _checked(
            {
                name: node.declare_parameter(name, field.default, _descriptor(name)).value
                for name, field in fields.items()
            }
        )
        node.add_on_set_parameters_callback(self._set)

    def _set(self, parameters: list[Parameter]) -> SetParametersResult:
        before = self.now
        given = {
            parameter.name: parameter.value for parameter in parameters if parameter.name in Parameters.model_fields
        }
        try:
            self.now = _checked(dict(before) | given)
            self._on_change({name for name in given if getattr(before, name) != getattr(self.now, name)})
        except Position3DError as error:
            self.now = before
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def _descriptor(name: str) -> ParameterDescriptor:
    field = Parameters.model_fields[name]
    # ROS would refuse `timeout:=5` for not being `5.0`. The types are checked here instead.
    descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True, read_only=name == "autostart")
    if field.annotation in (int, float):
        limits = {"from_value": field.metadata[0].ge, "to_value": field.metadata[1].le}
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(**limits)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(**limits)]
    return descriptor
