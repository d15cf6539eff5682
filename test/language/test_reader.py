"""The reader, on utterances and voices that it was not trained on."""

import random
from dataclasses import replace
from functools import partial

import pytest

from position3d_ros import DataError
from position3d_ros.calibration import ReaderCalibration
from position3d_ros.data.utterances.corpus import HELD_OUT_VOICES, VOICES_FOLDER, Utterance, read_voice, read_voices
from position3d_ros.data.utterances.sampler import Sampler
from position3d_ros.evaluation.reading import score_reader
from position3d_ros.language.reader import SHIPPED_READER, Reader, ReaderConfig
from position3d_ros.language.request import DESCRIBING, Intent, Request
from position3d_ros.nn.checkpoints import read_provenance, read_tensors
from position3d_ros.training.provenance import digest
from position3d_ros.training.reader import make_batch, train_reader


@pytest.mark.parametrize("in_rooms", [False, True])
def test_voices_that_it_was_not_trained_on(grounder, in_rooms):
    voices = [voice for voice in HELD_OUT_VOICES if (voice == "school_caretaker") == in_rooms]
    scores = score_reader(grounder.model.read, [said for voice in voices for said in read_voice(voice)])
    assert scores["requests that are taken for one"] > 0.95
    assert scores["utterances without a request that are taken for one"] < 0.06
    assert scores["requests whose target has exactly the right words"] > 0.8
    assert scores["destinations with exactly the right words and relation"] > 0.8


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        ("um could you uh pass me the grey ladle please", Request(Intent.GET, "the grey ladle")),
        ("fetch the pear no the stapler", Request(Intent.GET, "the stapler")),
        ("slide the jar to the left", Request(Intent.GET, "the jar")),
        ("any spoon but the wooden one", Request(Intent.ANY, "any spoon", ("the wooden one",))),
        ("drop the cork into the vase", Request(Intent.GET, "the cork", (), "", "the vase", "in")),
        ("grab the cork in the vase", Request(Intent.GET, "the cork in the vase", (), "the vase")),
        ("set it behind the toaster", Request(Intent.IT, "", (), "", "the toaster", "behind")),
        ("switch the heater off", Request(Intent.GET, "the heater")),
        ("wipe the cupboard's door", Request(Intent.GET, "the cupboard's door", part="door", whole="the cupboard")),
        ("get me something from the cabinet", Request(Intent.GET, "the cabinet")),
        ("get me something from the bowl", Request(Intent.GET, "something from the bowl")),
        ("hang this on the coat stand", Request(Intent.IT, "", (), "", "the coat stand", "on")),
        ("don't go to the couch", Request(Intent.WARN)),
        ("move away from the desk", Request(Intent.JOG)),
        ("the pan is hot don't touch it", Request(Intent.WARN)),
        ("grab the ladle no wait stop", Request(Intent.CANCEL)),
        ("reich mir bitte den Löffel", Request(Intent.FOREIGN)),
    ],
)
def test_what_stands(grounder, text, request_):
    assert replace(grounder.model.read(text), withdrawn="") == request_


@pytest.mark.parametrize(
    ("text", "part", "whole"),
    [
        ("unscrew the cap of the flask behind the toaster", "the cap", "the flask behind the toaster"),
        ("the wheelbarrow's wheel", "wheel", "the wheelbarrow"),
        ("carry the bucket by its handle", "its handle", "the bucket"),
        ("grab the mug by the kettle", "", ""),
        ("my uncle's scarf", "", ""),
        ("the taller of the two vases", "", ""),
        ("the spoon to the left of the bowl", "", ""),
        ("the jar of honey", "", ""),
    ],
)
def test_a_part_is_told_from_its_whole(grounder, text, part, whole):
    request = grounder.model.read(text)
    assert (request.part, request.whole) == (part, whole)


def test_every_voice_is_marked_as_model_written_and_the_held_out_ones_exist():
    paths = {path.stem: path for path in VOICES_FOLDER.glob("*.txt")}
    assert set(HELD_OUT_VOICES) < paths.keys()
    assert all(path.read_text("utf-8").startswith("# Model-written. ") for path in paths.values())


@pytest.mark.parametrize(("line", "cause"), [("fetch | [T:a cup]", "an intent"), ("get | a cup", "do not suit")])
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "voice.txt").write_text(f"# A comment.\n{line}\n")
    with pytest.raises(DataError, match=f"line 2 .*{cause}"):
        read_voices(False, tmp_path)


def test_sampled_utterances_have_a_target_only_if_they_describe_one():
    sampler, rng = Sampler(read_voices(held_out=False)), random.Random(0)
    for utterance in (sampler(rng) for _ in range(3000)):
        assert bool(utterance.spans("T")) == (utterance.intent in DESCRIBING), utterance


def test_labels_follow_the_word_pieces(grounder):
    said = Utterance.parse(Intent.GET, "put [T:the pen in the cup] on [on:the desk]")
    batch = make_batch([said], grounder.model.encoders.text)
    assert batch.roles.tolist() == [[-1, 0, 1, 1, 1, 1, 1, 0, 4, 4, -1]]
    assert batch.container.tolist() == [[0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0]]


def test_labels_mark_a_part_and_its_whole(grounder):
    said = Utterance.parse(Intent.GET, "pick [T:the cup] up [T:by the rim]")
    assert make_batch([said], grounder.model.encoders.text).parts.tolist() == [[0, 0, 2, 2, 0, 0, 1, 1, 0]]


def test_training_only_the_parts_leaves_all_else_as_it_was(tmp_path):
    before, after = (
        read_tensors(path)[0] for path in (SHIPPED_READER, train_reader(tmp_path, 2, SHIPPED_READER, (), True))
    )
    changed = [name for name, tensor in after.items() if not tensor.equal(before[name].float())]
    assert changed and all(name.startswith("parts.") for name in changed)


def test_a_short_run_can_be_served(grounder, tmp_path):
    path = train_reader(tmp_path, max_steps=2)
    reader = Reader(ReaderConfig(checkpoint=path.name), tmp_path, grounder.model.encoders.text)
    read = partial(reader.read, calibration=ReaderCalibration())
    assert read("the mug") != grounder.model.read("the mug")  # it has learned nothing yet
    assert read_provenance(path)["data"]["held_out_voices"] == list(HELD_OUT_VOICES)


def test_a_run_from_the_shipped_reader_knows_what_that_knew(grounder, tmp_path):
    path = train_reader(tmp_path, max_steps=2, start_from=SHIPPED_READER, favoured=["flatmate"])
    reader = Reader(ReaderConfig(checkpoint=path.name), tmp_path, grounder.model.encoders.text)
    assert reader.read("pass me the mug", ReaderCalibration()) == Request(Intent.GET, "the mug")
    assert read_provenance(path)["start_from"]["sha256"] == digest(SHIPPED_READER)
    assert read_provenance(path)["data"]["favoured_voices"] == ["flatmate"]
