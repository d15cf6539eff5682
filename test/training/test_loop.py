"""The command itself, in other processes: killed, continued, and distributed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from position3d_ros import ModelError
from position3d_ros.nn.checkpoints import read_facts, read_tensors
from position3d_ros.training.loop import Machines
from position3d_ros.training.runs import Job
from position3d_ros.training.schedule import Schedule
from position3d_ros.training.train import train

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}


@pytest.fixture(scope="module")
def data(plain, tmp_path_factory):
    """With one scene to validate on."""
    folder = shutil.copytree(plain, tmp_path_factory.mktemp("split") / "data")
    path = folder / "scene000003.json"
    path.write_text(path.read_text().replace('"split": null', '"split": "val"'))
    return folder


@pytest.fixture
def start(data, text_encoder, tmp_path):
    started = []

    def start(model, name, *more):
        command = [Path(sys.executable).with_name("position3d"), "train", "--model", model, "--preset", "small"]
        command += ["--data", data, "--out", tmp_path / name, "--device", "cpu", "--max-steps", "24", *more]
        command += ["--set", f"text_encoder={text_encoder}", "validate_every=5", "scenes=1", "sentences=4"]
        started.append(subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("model", "more"),
    [("position3d", ["--devices", "2"]), ("refmask3d", ["--set", "accumulate=2", "tune_text=true", "elastic=true"])],
)
def test_a_killed_run_ends_where_an_unbroken_one_does(model, more, start, tmp_path):
    killed, state = start(model, "killed", *more), tmp_path / "killed" / "network.state"
    while not state.exists() and killed.poll() is None:
        time.sleep(0.01)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert 0 < read_facts(state)["step"] < 24
    assert [start(model, name, *more).wait(600) for name in ("killed", "unbroken")] == [0, 0]
    weights = [read_tensors(tmp_path / name / "network.safetensors")[0] for name in ("killed", "unbroken")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    events = EventAccumulator(str(tmp_path / "unbroken" / "tensorboard" / "network")).Reload()
    assert [event.step for event in events.Scalars("validation/miou")] == [5, 10, 15, 20, 24]


def test_two_processes_learn_what_one_does_from_the_same_batches(start, tmp_path):
    more = ["--max-steps", "2", "--set", "accumulate=2", "backbone_rate=0"]
    assert [start("position3d", count, "--devices", count, *more).wait(600) for count in "12"] == [0, 0]
    one, two = (read_tensors(tmp_path / count / "network.state")[0] for count in "12")
    moments = [key for key in one if key.endswith("exp_avg")]
    assert len(moments) > 100
    torch.testing.assert_close(*({key: state[key] for key in moments} for state in (one, two)), atol=1e-4, rtol=0)


def test_a_run_goes_on_only_as_it_began(plain, generated, text_encoder, tmp_path):
    def go(model="position3d", data=plain, steps=1, **changes):
        train(
            Job(model, data, tmp_path, steps), Machines("cpu"), "small", {"text_encoder": str(text_encoder), **changes}
        )

    with pytest.raises(ModelError, match="cannot load the encoder"):
        go(text_encoder=str(plain))
    go()
    for change, cause in [
        ({"model": "refmask3d"}, "run of position3d"),
        ({"data": generated}, "another data set"),
        ({"rate": "1"}, "began with rate=0.0015"),
    ]:
        with pytest.raises(ModelError, match=cause):
            go(**change)
    go(steps=2)
    assert read_facts(tmp_path / "network.state")["step"] == 2
    (tmp_path / "network.safetensors").unlink()  # as if killed between the two writes
    go(steps=2)
    (tmp_path / "network.state").unlink()
    with pytest.raises(ModelError, match="would overwrite"):
        go(steps=3)


def test_the_papers_schedules():
    assert Schedule(100, 1.0, warm_up=0, decay="polynomial").rate_at(50) == 0.5**4
    assert Schedule(100, 1.0, warm_up=0, decay="cosine").rate_at(50) == pytest.approx(0.5)
    assert [Schedule(100, 1.0).rate_at(step) for step in (0, 20, 75)] == [0.1, 1, 0.5]
