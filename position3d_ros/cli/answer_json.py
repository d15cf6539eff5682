"""The commands print objects and answers as JSON in this form."""

from typing import Any

from position3d_ros.models.result import Destination, GroundedObject, Result
from position3d_ros.plots.answer_text import worth_describing


def object_json(found: GroundedObject, described: bool = False) -> dict[str, Any]:
    return {
        "id": found.id,
        "score": found.score,
        "points": len(found.indices),
        "centroid": found.centroid.tolist(),
        "box": {name: getattr(found.box, name).tolist() for name in ("center", "size", "rotation")},
        "support": None if (plane := found.box.support_plane()) is None else plane.tolist(),
        "truncated": found.truncated,
        "description": found.description if described else "",
        "label": found.label,
        "parent": object_json(found.parent) if found.parent else None,
    }


def answer_json(result: Result) -> dict[str, Any]:
    described = worth_describing(result)
    return {
        "status": result.status.name,
        "message": result.message,
        "objects": [object_json(found) for found in result.objects],
        "alternatives": [object_json(found, found in described) for found in result.alternatives],
        "question": result.question,
        "destination": _destination_json(result.destination, described) if result.destination else None,
    }


def _destination_json(place: Destination, described: list[GroundedObject]) -> dict[str, Any]:
    return {
        "status": place.status.name,
        "message": place.message,
        "relation": place.relation,
        "object": object_json(place.object) if place.object else None,
        "position": None if place.position is None else place.position.tolist(),
        "alternatives": [object_json(found, found in described) for found in place.alternatives],
    }
