"""The node's parameters. They are read once, at start-up."""

from dataclasses import dataclass, field, fields
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from position3d_ros.limits import MAX_CHARACTERS, MAX_POINTS

MAX_TIMEOUT = 3600.0  # s


def _parameter(default: Any, description: str, limits: tuple[float, float] | None = None) -> Any:
    return field(default=default, metadata={"description": description, "limits": limits})


@dataclass(frozen=True)
class Parameters:
    model: str = _parameter("position3d-open", "A model's name, or a training run's folder.")
    device: str = _parameter("auto", "auto, cpu, cuda or cuda:N.")
    timeout: float = _parameter(30.0, "Seconds that a request may take, if it sets no timeout.", (0.01, MAX_TIMEOUT))
    max_cloud_age: float = _parameter(
        2.0, "Seconds that a live cloud may be old, by its arrival and by its stamp.", (0.01, 3600.0)
    )
    transform_wait: float = _parameter(
        0.5, "Seconds to wait for the transform to a request's target_frame.", (0.0, 60.0)
    )
    max_points: int = _parameter(MAX_POINTS, "A larger cloud is refused.", (1, 1_000_000_000))
    max_characters: int = _parameter(MAX_CHARACTERS, "A longer sentence is refused.", (1, 100_000))
    max_waiting: int = _parameter(16, "Requests that may wait at once; a further one gets BUSY.", (1, 1000))


def declare_parameters(node: Node) -> Parameters:
    values = {}
    for parameter in fields(Parameters):
        descriptor = ParameterDescriptor(description=parameter.metadata["description"], read_only=True)
        if parameter.metadata["limits"]:
            low, high = parameter.metadata["limits"]
            if parameter.type is int:
                descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
            else:
                descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        values[parameter.name] = node.declare_parameter(parameter.name, parameter.default, descriptor).value
    return Parameters(**values)
