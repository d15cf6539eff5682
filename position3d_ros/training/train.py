"""`position3d train` turns a data set into a folder that can be served. Run again, it goes on where it stopped."""

from position3d_ros.data import dataset
from position3d_ros.errors import DataError, ModelError
from position3d_ros.models.loading import MODELS, PAPERS
from position3d_ros.models.runs import NAME
from position3d_ros.training.loop import Machines
from position3d_ros.training.open.train import train_open
from position3d_ros.training.papers.recipes import settings
from position3d_ros.training.papers.train import train_paper
from position3d_ros.training.runs import Job


def train(
    job: Job, machines: Machines | None = None, preset: str | None = None, changes: dict[str, str] | None = None
) -> None:
    """`preset` and `changes` are to the settings of a paper's model."""
    machines = machines or Machines()
    if job.model not in MODELS:
        raise ModelError(f"unknown model {job.model!r}: this release trains {', '.join(MODELS)}")
    machines.trainer_options()  # refuses a device that is not there
    if not job.index["train"]:
        raise DataError(f"{job.data} holds no scenes to train on; make some with `position3d generate` or `prepare`")
    if job.model in PAPERS and (job.start_from or job.only):
        raise ModelError(f"--start-from and --only are for {NAME}")
    if job.model in PAPERS:
        train_paper(job, *settings(job.model, preset or "paper", dataset.source_of(job.data), changes or {}), machines)
    elif preset or changes or job.backbone:
        raise ModelError(f"--preset, --set and --backbone are for {' and '.join(PAPERS)}")
    else:
        train_open(job, machines)
