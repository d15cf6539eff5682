"""`position3d ground` finds the objects that sentences mean in a cloud."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from position3d_ros.cli.inputs import read_input
from position3d_ros.cli.outputs import PICTURES, check_output
from position3d_ros.limits import MAX_CHARACTERS, check_text
from position3d_ros.models.result import GroundedObject, Result, decide


def run(options: Namespace) -> None:
    check_text(options.text, MAX_CHARACTERS)
    explanation = (options.picture or Path("explain.png")) if options.explain is True else options.explain
    for picture in (options.picture, explanation):
        check_output(picture, PICTURES, options.cloud, options.color)
    check_output(options.out, (".ply",), options.cloud)
    cloud = read_input(options)

    from position3d_ros.grounder import Grounder  # only now: torch takes seconds to import

    grounder = Grounder(options.model, options.device)
    scene = grounder.encode(cloud)
    prediction = grounder.predict(scene, options.text)
    result = decide(scene, prediction)
    print(json.dumps(_as_json(result)) if options.json else _as_text(result))
    if options.out and result.objects:
        cloud.select(result.mask.ravel()).write(options.out)
    elif options.out:
        print(f"position3d: {options.out} was not written, since the answer is {result.status.name}", file=sys.stderr)
    if options.picture or explanation:
        from position3d_ros.plots.explanations import heat_panel
        from position3d_ros.plots.pictures import answer_panel, save_panels

        answer = answer_panel(scene, options.text, result)
        if options.picture and options.picture != explanation:
            save_panels([answer], options.picture)
        if explanation:
            panels = [answer, *(heat_panel(scene, heat_map) for heat_map in prediction.explain())]
            save_panels(panels, explanation, columns=3 if len(panels) in (5, 6) else 4)
            print(f"position3d: the explanation is in {explanation}", file=sys.stderr)


def _as_json(result: Result) -> dict[str, Any]:
    def described(found: GroundedObject) -> dict[str, Any]:
        return {
            "id": found.id,
            "score": found.score,
            "points": len(found.indices),
            "centroid": found.centroid.tolist(),
            "box": {name: getattr(found.box, name).tolist() for name in ("center", "size", "rotation")},
            "support": None if (plane := found.box.support_plane()) is None else plane.tolist(),
            "truncated": found.truncated,
        }

    return {
        "status": result.status.name,
        "message": result.message,
        "objects": [described(found) for found in result.objects],
        "alternatives": [described(found) for found in result.alternatives],
    }


def _as_text(result: Result) -> str:
    lines = [f"{result.status.name}: {result.message}"]
    for label, group in (("object", result.objects), ("alternative", result.alternatives)):
        for found in group:
            centroid, size = (
                ", ".join(f"{x:.3f}" for x in found.centroid),
                " x ".join(f"{x:.3f}" for x in found.box.size),
            )
            cut = ", cut off by the view" if found.truncated else ""
            facts = f"score {found.score:.2f}, centroid ({centroid}), box {size} m, {len(found.indices):,} points{cut}"
            lines.append(f"  {label} {found.id}: {facts}")
    return "\n".join(lines)
