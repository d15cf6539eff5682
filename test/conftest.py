import os
import shutil

import pytest
from hypothesis import settings

from position3d_ros.ros.tools.isolation import isolate

isolate()
# In every test and every node that one starts, compiled loops check their indices, and messages their fields.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("ROS_PYTHON_CHECK_FIELDS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes every test that talks over DDS, so that no two of them meet."""
    for item in items:
        uses_dds = item.path.parent.name == "ros" or "bench" in item.name or "doctor" in item.name
        item.add_marker(pytest.mark.xdist_group("dds" if uses_dds else "others"))


@pytest.fixture(scope="session")
def grounder():
    from position3d_ros import Grounder

    return Grounder(device="cpu")


@pytest.fixture(scope="session")
def geometric_run(tmp_path_factory):
    """The shipped run without its image segmenter, for tests that encode many frames and are about something else."""
    from position3d_ros.calibration import OpenCalibration
    from position3d_ros.models.runs import SHIPPED_FOLDER, read_calibration, read_run, write_run

    folder = shutil.copytree(SHIPPED_FOLDER, tmp_path_factory.mktemp("geometric") / "run")
    run = read_run(folder)
    write_run(folder, run | {"parts": run["parts"] | {"images": None}}, read_calibration(folder, OpenCalibration))
    return folder


@pytest.fixture
def without_images(grounder, monkeypatch):
    """The same for `grounder`."""
    monkeypatch.setattr(grounder.model.pool, "images", None)


@pytest.fixture(scope="session")
def tabletop():
    from position3d_ros.data.samples import generated_tabletop

    return generated_tabletop()


@pytest.fixture(scope="session")
def scene(grounder, tabletop):
    return grounder.encode(tabletop.cloud)


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    from position3d_ros.data.generator.generate import generate

    folder = tmp_path_factory.mktemp("generated")
    generate(folder, scenes=3, seed=77)
    return folder


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    from position3d_ros.data.generator.generate import generate

    folder = tmp_path_factory.mktemp("plain")
    generate(folder, scenes=4, seed=78, style="plain")
    return folder


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    """A run's folder with a tiny random BERT, which needs no download."""
    import string

    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("run") / "text_encoder"
    words = "the ball bottle bowl box can mug blue green purple red white yellow left right of to closest".split()  # noqa: SIM905
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *string.ascii_lowercase]
    pieces += [f"##{letter}" for letter in string.ascii_lowercase]
    BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(
        BertConfig(
            vocab_size=len(pieces), hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32
        )
    ).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def image_encoder(tmp_path_factory):
    """A tiny random CLIP, saved as the hub has the paper's."""
    import json

    import torch
    from transformers import CLIPConfig, CLIPModel

    folder, sizes = (
        tmp_path_factory.mktemp("clip"),
        {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2},
    )
    torch.manual_seed(0)
    config = CLIPConfig(
        text_config=sizes | {"vocab_size": 9}, vision_config=sizes | {"image_size": 56, "patch_size": 14}
    )
    CLIPModel(config).save_pretrained(folder)
    settings = {"crop_size": 56, "size": 56, "image_mean": [0.48, 0.46, 0.41], "image_std": [0.27, 0.26, 0.28]}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder
