"""This module puts an answer into words. It needs no plotting library."""

import numpy as np

from position3d_ros.models.result import GroundedObject, Result, Status


def worth_describing(result: Result) -> list[GroundedObject]:
    """Return the alternatives that a user is to choose among. A description runs the model, so no other gets one."""
    if result.status is Status.AMBIGUOUS:
        return result.alternatives[: result.contenders]
    if result.destination and result.destination.status is Status.AMBIGUOUS:
        context = result.context
        offered = {referent.id for referent in ([context.suggested] if context.suggested else context.peers)}
        return [found for found in result.destination.alternatives if found.id in offered]
    return [found for found in result.alternatives if found.label]


def object_line(role: str, found: GroundedObject, described: bool = False) -> str:
    size = " x ".join(f"{x:.3f}" for x in found.box.size)
    facts = [
        found.label,
        f'"{found.description}"' if described and found.description else "",
        f"score {found.score:.2f}, centroid {_point(found.centroid)}, box {size} m, {len(found.indices):,} points",
        "cut off by the view" * found.truncated,
    ]
    return f"{role} {found.id}: {', '.join(filter(None, facts))}"


def answer_lines(result: Result) -> list[str]:
    """Return the status, the objects, the destination and the question. The objects' lines are indented."""
    described = worth_describing(result)

    def listed(objects: list[GroundedObject], alternatives: list[GroundedObject]) -> list[str]:
        groups = (("  object", objects), ("  alternative", alternatives))
        return [object_line(role, found, found in described) for role, group in groups for found in group]

    lines = [f"{result.status.name}: {result.message}", *listed(result.objects, result.alternatives)]
    if place := result.destination:
        spot = "" if place.position is None else f"; a free spot is at {_point(place.position)}"
        lines.append(f"destination ({place.relation}) {place.status.name}: {place.message}{spot}")
        lines += listed([place.object] if place.object else [], place.alternatives)
    if result.question:
        lines.append(f"question: {result.question}")
    return lines


def _point(xyz: np.ndarray) -> str:
    return f"({', '.join(f'{x:.3f}' for x in xyz)})"
