"""`position3d list` names each whole object in a cloud."""

import json
from argparse import Namespace

from position3d_ros.cli.answer_json import object_json
from position3d_ros.cli.inputs import read_input
from position3d_ros.limits import MAX_CHARACTERS, check_labels
from position3d_ros.plots.answer_text import object_line


def run(options: Namespace) -> None:
    check_labels(options.labels, MAX_CHARACTERS)
    cloud = read_input(options)

    from position3d_ros.grounder import Grounder  # only now: torch takes seconds to import

    grounder = Grounder(options.model, options.device)
    objects = grounder.list_objects(grounder.encode(cloud), options.labels)
    if options.json:
        print(json.dumps({"objects": [object_json(found, described=True) for found in objects]}))
    else:
        print("\n".join(object_line("object", found, described=True) for found in objects) or "nothing to list")
