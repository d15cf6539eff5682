"""One scene holds things of all scales, some of which only a picture shows."""

import numpy as np
import pytest
from PIL import Image
from skimage import data
from support import iou

from position3d_ros import PointCloud, Status, Watch
from position3d_ros.data.samples import Tabletop
from position3d_ros.segmentation.images import segmenter

PRINT = np.s_[330:430, 410:550]


def with_print(table, printed=True):
    """A photograph of a cat lies flat on the table, so depth shows nothing of it."""
    frame = table.photograph()
    rgb, mask = frame.rgb.copy(), np.zeros(frame.instance.shape, bool)
    assert (frame.instance[PRINT] <= 0).all()
    if printed:
        rgb[PRINT] = np.asarray(Image.fromarray(data.chelsea()).resize((140, 100)))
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


def test_a_picture_is_segmented_once(grounder, printed, monkeypatch):
    grounder.encode(printed[0].cloud)
    monkeypatch.setattr(segmenter, "segment_picture", lambda *_: pytest.fail("it was segmented again"))
    assert grounder.encode(printed[0].cloud).token_count == printed[0].token_count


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
