"""`position3d ground` finds the objects that sentences mean in a cloud."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from position3d_ros.cli.answer_json import answer_json
from position3d_ros.cli.inputs import read_input
from position3d_ros.cli.outputs import PICTURES, check_output
from position3d_ros.limits import MAX_CHARACTERS, check_text
from position3d_ros.plots.answer_text import answer_lines


def run(options: Namespace) -> None:
    utterances = [options.text, *options.then]
    for text in utterances:
        check_text(text, MAX_CHARACTERS)
    explanation = (options.picture or Path("explain.png")) if options.explain is True else options.explain
    for picture in (options.picture, explanation):
        check_output(picture, PICTURES, options.cloud, options.color)
    check_output(options.out, (".ply",), options.cloud)
    cloud = read_input(options)

    from position3d_ros.grounder import Grounder  # only now: torch takes seconds to import

    grounder = Grounder(options.model, options.device)
    scene = grounder.encode(cloud)
    result = None
    for text in utterances:
        result, prediction = grounder.answer(scene, text, result)
        if options.json:
            print(json.dumps(answer_json(result)))
        else:
            print(*[f"> {text}"] * bool(options.then), *answer_lines(result), sep="\n")
    assert result
    if explanation and prediction is None:
        print("position3d: there is nothing to explain, since no description was looked for", file=sys.stderr)
        explanation = None
    if options.out and result.objects:
        cloud.select(result.mask.ravel()).write(options.out)
    elif options.out:
        print(f"position3d: {options.out} was not written, since the answer is {result.status.name}", file=sys.stderr)
    if options.picture or explanation:
        from position3d_ros.plots.explanations import heat_panel
        from position3d_ros.plots.pictures import answer_panel, save_panels

        answer = answer_panel(scene, utterances[-1], result)
        if options.picture and options.picture != explanation:
            save_panels([answer], options.picture)
        if explanation and prediction:
            panels = [answer, *(heat_panel(scene, heat_map) for heat_map in prediction.explain())]
            save_panels(panels, explanation, columns=3 if len(panels) in (5, 6) else 4)
            print(f"position3d: the explanation is in {explanation}", file=sys.stderr)
