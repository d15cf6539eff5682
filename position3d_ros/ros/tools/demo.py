"""`make demo` starts the real node, sends it two clouds over DDS, asks about them, and draws the answers."""

import sys
from pathlib import Path

import numpy as np

from position3d_ros.cloud.messages.pointcloud2 import decode
from position3d_ros.data.samples import Sample, generated_tabletop, real_view
from position3d_ros.plots.pictures import Highlight, Overview, Panel, save_panels
from position3d_ros.ros.messages import box_of, seconds
from position3d_ros.ros.node.refusal import ANSWERED, STATUS_NAMES
from position3d_ros.ros.tools.harness import Harness, grounding_node
from position3d_ros.ros.tools.isolation import isolate


def main(folder: Path) -> None:
    isolate()
    with grounding_node("demo", log_level="warn") as process:
        print("Starting grounding_node...", flush=True)
        samples = [real_view(), generated_tabletop()]
        with Harness("demo", process) as harness:
            harness.start_camera()
            panels = [panel for sample in samples for panel in _ask_about(sample, harness)]
    folder.mkdir(parents=True, exist_ok=True)
    save_panels(panels, folder / "answers.png", columns=len(samples[0].sentences))
    print(f"\nSaved {folder / 'answers.png'}")


def _ask_about(sample: Sample, harness: Harness) -> list[Panel]:
    print(f"\n{sample.title}")
    overview, panels = Overview(sample.cloud, sample.viewpoint, np.array([0.0, 0.0, 1.0])), []
    for text in sample.sentences:
        response = harness.ask_about(sample.cloud, text, with_clouds=True)
        if response.status not in ANSWERED:
            sys.exit(f"{text!r} got no answer: {response.message}")
        status = STATUS_NAMES[response.status]
        places = [
            f"({o.centroid.x:.2f}, {o.centroid.y:.2f}, {o.centroid.z:.2f}) m, score {o.score:.2f}"
            for o in response.objects
        ]
        print(f"  {text:<38} {status:<10} {seconds(response.elapsed):4.1f} s  {'; '.join(places)}", flush=True)
        shown = response.alternatives[:2] if status == "AMBIGUOUS" else response.objects
        panels.append(Panel(overview, text, status, [Highlight(decode(o.cloud).xyz, box_of(o)) for o in shown]))
    return panels


if __name__ == "__main__":
    main(Path(sys.argv[1]))
