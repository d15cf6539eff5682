"""One scene holds things of all scales, some of which only a picture shows."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from skimage import data
from support import iou

from position3d_ros import PointCloud, Status, Watch
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.data.samples import Tabletop
from position3d_ros.encoders import segment_anything
from position3d_ros.segmentation.images import segmenter

PRINT = np.s_[340:440, 450:590]


def with_print(table, printed=True, border=8):
    """A framed photograph of a cat lies flat on the table, so depth shows nothing of it."""
    frame = table.photograph()
    rgb, mask = frame.rgb.copy(), np.zeros(frame.instance.shape, bool)
    assert (frame.instance[PRINT] <= 0).all()
    if printed:
        rgb[PRINT] = ImageOps.expand(
            Image.fromarray(data.chelsea()).resize((140 - 2 * border, 100 - 2 * border)), border
        )
    cloud = PointCloud(frame.xyz.astype(np.float32), rgb)
    mask[PRINT] = True
    return cloud, mask & cloud.valid().reshape(mask.shape)


@pytest.fixture(scope="module")
def printed(grounder):
    cloud, mask = with_print(Tabletop())
    return grounder.encode(cloud), mask


def test_a_flat_thing_is_found_from_the_picture(grounder, printed):
    scene, mask = printed
    result = grounder.ground(scene, "the photo of a cat")
    assert result.status is Status.FOUND and iou(result.mask, mask) > 0.85


@pytest.mark.xfail(strict=True, reason="SAM outlines two pieces of it and not the whole, so the answer is AMBIGUOUS")
def test_a_print_without_a_frame_is_found(grounder):
    cloud, mask = with_print(Tabletop(), border=0)
    assert iou(grounder.ground(grounder.encode(cloud), "the photo of a cat").mask, mask) > 0.85


def test_an_answer_does_not_depend_on_the_crops_that_are_kept(grounder, printed):
    first = grounder.predict(printed[0], "the red mug")
    for text in ("the handle", "the white cup", "the cat's eye"):
        grounder.predict(printed[0], text)
    assert grounder.predict(printed[0], "the red mug").confidence == pytest.approx(first.confidence, abs=1e-4)


def test_a_thing_and_its_parts_are_counted_once(grounder, printed):
    scene = printed[0]
    assert not scene.masks.disjoint
    mugs = grounder.ground(scene, "all the mugs").objects
    assert len(mugs) == 2 and not np.intersect1d(mugs[0].indices, mugs[1].indices).size


def test_a_keyframe_is_worked_on_once_and_its_masks_reach_the_map(grounder, printed, monkeypatch):
    (scene, mask), encoder = printed, grounder.model.encoders.image
    chosen, frames = np.flatnonzero(scene.cloud.valid())[::3], [PosedFrame.from_cloud(scene.cloud, np.eye(4))]
    cloud = scene.cloud.select(chosen).replaced(viewpoint=np.zeros(3))
    first = grounder.encode(cloud, frames)
    assert iou(grounder.ground(first, "the photo of a cat").mask, mask.ravel()[chosen]) > 0.85
    monkeypatch.setattr(segmenter, "segment_picture", lambda *_: pytest.fail("it was segmented again"))
    monkeypatch.setattr(encoder, "patches", lambda *_: pytest.fail("it was encoded again"))
    again = grounder.complete(replace(grounder.segment(cloud, frames), embeddings=first.embeddings))
    assert again.token_count == first.token_count


def test_the_image_segmenter_works_in_bfloat16(grounder, tabletop, monkeypatch):
    monkeypatch.setattr(segment_anything, "encoder_dtype", lambda _: torch.bfloat16)
    sam, banana = segment_anything.SegmentAnything(grounder.device), tabletop.masks["yellow banana"]
    rows, columns = np.nonzero(banana)
    place = np.array([[columns[len(rows) // 2] / banana.shape[1], rows[len(rows) // 2] / banana.shape[0]]])
    outlines = sam.outline(sam.embed(tabletop.cloud.rgb), place).logits
    assert max(iou(np.asarray(Image.fromarray(own).resize(banana.shape[::-1])) > 0, banana) for own in outlines) > 0.7


def test_a_flat_thing_keeps_its_id_until_it_is_taken(grounder):
    table, watch = Tabletop(), Watch(grounder)
    cloud, mask = with_print(table)
    watch.see(cloud, 0.0)
    result = watch.ground("the photo of a cat")
    (photo,) = result.objects
    table.put("green bottle", 0.8, 0.25)
    assert watch.see(with_print(table)[0], 1.0)
    assert iou(result.mask_of([watch.find(photo.id)]), mask) > 0.75 and not watch.is_gone(photo.id)
    assert [found.id for found in watch.ground("pick it up", after=result).objects] == [photo.id]
    assert watch.see(with_print(table, printed=False)[0], 2.0)
    assert watch.find(photo.id) is None and watch.is_gone(photo.id) and not watch.remembers(photo.id)


def test_a_part_comes_with_its_parent_and_is_never_the_whole(grounder, scene, tabletop):
    mug, result = tabletop.masks["white mug"], grounder.ground(scene, "the handle of the white mug")
    handle = (result.objects + result.alternatives)[0]
    points, outer = result.mask_of([handle]), np.nonzero(mug)[1].max() - 25  # the handle stands out to the right
    assert result.status is not Status.NOT_FOUND and np.mean(np.nonzero(points)[1] > outer) > 0.8
    assert points.sum() < 0.3 * mug.sum() and iou(result.mask_of([handle.parent]), mug) > 0.7


@pytest.mark.parametrize("text", ["the handle of the kettle", "the lid of the banana"])
def test_a_part_that_is_not_there_is_not_found(grounder, scene, text):
    assert grounder.ground(scene, text).status is not Status.FOUND


def test_an_exception_holds_for_a_part_too(grounder, scene, tabletop):
    text = "the handle of the mug, not the red one"
    assert grounder.model.read(text).part and grounder.model.read(text).excluded
    result = grounder.ground(scene, text)
    parents = [result.mask_of([found.parent]) for found in result.objects + result.alternatives]
    assert all(iou(parent, tabletop.masks["red mug"]) < 0.1 for parent in parents)
    assert iou(parents[0], tabletop.masks["white mug"]) > 0.7
