from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest
from scipy.spatial import KDTree

from position3d_ros import Bounds, Fusion, PointCloud, PosedFrame, StaleError, Status, Volume, Watch
from position3d_ros.data.generator.paint import Paint
from position3d_ros.data.generator.shapes import cuboid, cylinder, turn
from position3d_ros.data.samples import AIM, EYE, Tabletop, flickering
from position3d_ros.geometry.poses import moved
from position3d_ros.tracking.change import SettleDetector

geometric = pytest.mark.usefixtures("without_images")


class Bench:
    """A table with three things, under a camera whose pose is known."""

    def __init__(self, grounder):
        self.table, self.watch, self.clock = Tabletop(), Watch(grounder), (0.3 * i for i in count())
        for name in ("white mug", "green bottle", "orange ball"):
            del self.table.things[name]

    def look(self, eye=EYE, aim=AIM, **options):
        self.frame = self.table.photograph(eye, aim, width=400)
        return self.watch.see(PointCloud(self.frame.xyz, self.frame.rgb), next(self.clock), self.frame.pose, **options)

    def id_of(self, text):
        (found,) = self.watch.ground(text).objects
        return found.id

    def place_of(self, id):
        return moved(self.watch.find(id).box.center, self.frame.pose)[:2]


@pytest.fixture
def bench(grounder):
    return Bench(grounder)


def test_noise_keeps_the_scene_and_a_move_shows_the_encoder_only_what_moved(bench, monkeypatch):
    bench.look()
    first, encoder, shown = bench.id_of("the banana"), bench.watch.grounder.model.encoders.image, []
    assert not bench.watch.see(flickering(bench.watch.scene.cloud, np.random.default_rng(0)), 0.1, bench.frame.pose)
    monkeypatch.setattr(encoder, "images", lambda *views, real=encoder.images: shown.extend(views[0]) or real(*views))
    bench.table.put("red mug", 0.62, 0.24)
    assert bench.look()
    assert bench.id_of("the banana") == first
    assert 1 <= len(shown) <= 2  # the table may count as changed


@pytest.mark.parametrize("organised", [True, False])
@geometric
def test_a_patched_cloud_is_old_only_where_nothing_has_changed(grounder, organised):
    table, watch, rng = Tabletop(), Watch(grounder), np.random.default_rng(0)
    for stamp, change in enumerate(
        [None, ("red mug", 0.6, 0.22), ("orange ball", 0.8, -0.1), ("white mug", 0.4, -0.2)]
    ):
        if change:
            table.put(*change)
        frame = table.photograph(width=400)
        cloud = flickering(PointCloud(frame.xyz, frame.rgb), rng)
        cloud = cloud if organised else cloud.select(cloud.valid())
        assert watch.see(cloud, stamp)
        assert not watch.see(cloud, stamp)
        kept = watch.scene.cloud.select(watch.scene.cloud.valid())
        new = KDTree(cloud.select(cloud.valid()).xyz).query(kept.xyz)[0] == 0
        if change:
            assert 0 < new.mean() < 0.4
            (found,), (fresh,) = (
                ground(f"the {change[0]}").objects
                for ground in (watch.ground, partial(grounder.ground, grounder.encode(cloud)))
            )
            assert np.allclose(found.centroid, fresh.centroid, atol=0.003)
            assert new[np.isin(np.flatnonzero(watch.scene.cloud.valid()), found.indices)].all()


def test_a_new_label_on_a_thing_is_looked_at(bench, monkeypatch):
    bench.look()
    (bowl,), cloud = bench.watch.ground("the bowl").objects, bench.watch.scene.cloud
    encoder, shown, rgb = bench.watch.grounder.model.encoders.image, [], cloud.rgb.copy()
    points = cloud.select(bowl.indices).xyz
    label = bowl.indices[np.argsort(np.linalg.norm(points - points[len(points) // 2], axis=1))[: len(points) // 25]]
    rgb.reshape(-1, 3)[label] = 255
    monkeypatch.setattr(encoder, "images", lambda *views, real=encoder.images: shown.extend(views[0]) or real(*views))
    assert bench.watch.see(cloud.replaced(rgb=rgb), 1.0, bench.frame.pose)
    bench.watch.prepare()  # a sentence would also crop its shortlist
    assert 1 <= len(shown) <= 2


def test_a_stream_settles_once_after_each_change():
    table, rest, rng, settled = Tabletop(), SettleDetector(), np.random.default_rng(0), []
    for x in (0.58, 0.58, 0.58, 0.62, 0.66, 0.66, 0.66):
        table.put("red mug", x, 0.2)
        frame = table.photograph(width=320)
        settled.append(rest.has_settled(flickering(PointCloud(frame.xyz, frame.rgb), rng)))
    assert settled == [False, True, False, False, False, True, False]


@geometric
def test_up_follows_a_camera_that_tilts_slowly(bench):
    for step in range(16):
        bench.look(aim=(0.62 - 0.005 * step, 0, 0.05))
    assert bench.watch.scene.up @ bench.frame.pose[2, :3] > np.cos(np.radians(1.2))


def test_an_id_follows_a_slide_and_a_moving_camera(bench):
    bench.look()
    mug, bowl = bench.id_of("the mug"), bench.id_of("the bowl")
    for x in (0.62, 0.72, 0.84):
        bench.table.put("red mug", x, 0.2)
        bench.look()
        assert np.allclose(bench.place_of(mug), [x, 0.2], atol=0.03)
    bench.look(eye=(0.2, -0.45, 0.55))
    assert (bench.id_of("the mug"), bench.id_of("the bowl")) == (mug, bowl)
    bench.look(aim=(0.3, -0.7, 0))
    assert bench.watch.find(mug) is None and bench.watch.remembers(mug)
    bench.look()
    assert bench.id_of("the mug") == mug


@geometric
def test_an_id_never_passes_to_a_twin(bench):
    bench.table.put("twin", 0.8, 0.12, like="red mug")
    bench.look()
    near = bench.id_of("the nearest mug")
    assert np.allclose(bench.place_of(near), [0.58, 0.2], atol=0.03)
    del bench.table.things["red mug"]
    for x, y in ((0.8, 0.12), (0.72, 0.15), (0.65, 0.18), (0.58, 0.2), (0.58, 0.2), (0.58, 0.2)):
        bench.table.put("twin", x, y)
        bench.look()
        assert bench.watch.find(near) is None
    assert not bench.watch.remembers(near)


@geometric
def test_twins_that_both_slide_keep_their_ids(bench):
    bench.table.put("twin", 0.85, 0.0, like="red mug")
    bench.look()
    near, far = bench.id_of("the nearest mug"), bench.id_of("the farthest mug")
    for step in (0.04, 0.08):
        bench.table.put("red mug", 0.58 + step, 0.2)
        bench.table.put("twin", 0.85, -step)
        bench.look()
    assert np.allclose([bench.place_of(near), bench.place_of(far)], [[0.66, 0.2], [0.85, -0.08]], atol=0.03)


@geometric
def test_a_twin_that_comes_into_view_is_not_the_one_that_left_it(bench):
    bench.table.things = {"red mug": bench.table.things["red mug"]}
    bench.table.put("twin", 0.58, -0.1, like="red mug")
    bench.look(aim=(0.45, 0.42, 0))
    left = bench.id_of("the mug")
    bench.look(aim=(0.45, -0.3, 0))
    assert bench.id_of("the mug") != left


def reshape(table, name, **changes):
    table.things[name] = replace(table.things["red mug"], **changes)


@pytest.mark.parametrize(("x", "height"), [(0.42, 0.17), (0.56, 0.097)], ids=["high", "touching"])
def test_a_mug_under_a_slow_hand_is_hidden_and_keeps_its_id(bench, x, height):
    bench.look()
    mug = bench.id_of("the mug")
    centroid, hidden = bench.watch.find(mug).centroid, 0
    for y in np.linspace(0.36, -0.04, 12):
        hand = {"mesh": cuboid([0.16, 0.09, 0.025]), "paint": Paint(np.array([215.0, 160, 135])), "rotation": np.eye(3)}
        reshape(bench.table, "hand", position=np.array([x, y, height]), **hand)
        bench.look()
        found = bench.watch.find(mug)
        hidden += found is None
        assert bench.watch.remembers(mug) and not bench.watch.is_gone(mug)
        assert found is None or np.linalg.norm(found.centroid - centroid) < 0.012
    assert hidden and found
    assert bench.id_of("the mug") == mug


@geometric
def test_a_mug_that_stays_half_hidden_can_be_asked_for_and_followed(bench):
    bench.look()
    mug = bench.id_of("the mug")
    board = {"mesh": cuboid([0.02, 0.08, 0.16]), "paint": Paint(np.array([60.0, 60, 60])), "rotation": np.eye(3)}
    reshape(bench.table, "board", position=np.array([0.48, 0.115, 0]), **board)
    bench.look()
    assert bench.id_of("the red mug") == mug and bench.watch.find(mug) is None
    assert not bench.watch.see(PointCloud(bench.frame.xyz, bench.frame.rgb), 10.0, bench.frame.pose)
    assert bench.id_of("the red mug") == mug and bench.watch.find(mug)


@pytest.mark.parametrize(("radius", "height"), [(0.033, 0.12), (0.045, 0.095), (0.04, 0.06)])
@geometric
def test_a_can_in_the_mugs_place_is_another_thing(bench, radius, height):
    bench.look()
    mug = bench.id_of("the mug")
    reshape(bench.table, "red mug", mesh=cylinder(radius, height))
    bench.look()
    assert bench.id_of("the red thing") != mug
    assert bench.watch.find(mug) is None and bench.watch.is_gone(mug)


def test_a_thing_that_is_turned_or_lifted_keeps_its_id_and_one_that_is_taken_is_gone(bench):
    bench.look()
    mug, banana = bench.id_of("the mug"), bench.id_of("the banana")
    for yaw, height in ((150, 0), (250, 0), (250, 0.05)):
        reshape(bench.table, "red mug", rotation=turn("z", yaw), position=np.array([0.58, 0.2, height]))
        bench.table.things["yellow banana"] = replace(bench.table.things["yellow banana"], rotation=turn("z", yaw))
        bench.look()
        assert bench.watch.find(mug) and bench.watch.find(banana)
    del bench.table.things["red mug"]
    bench.look()
    assert bench.watch.is_gone(mug) and not bench.watch.is_gone(banana)


def test_a_mug_of_a_slightly_other_colour_is_answered_as_afresh(bench, grounder):
    statuses = []
    for colour in ([25, 58, 34], [42, 44, 46], [25, 58, 34]):
        reshape(bench.table, "red mug", paint=Paint(np.array(colour, float)))
        assert bench.look()
        fresh = grounder.encode(PointCloud(bench.frame.xyz, bench.frame.rgb))
        statuses.append(bench.watch.ground("the green mug").status)
        assert statuses[-1] is grounder.ground(fresh, "the green mug").status
    assert statuses[0] is Status.FOUND and statuses[1] is not Status.FOUND


@pytest.mark.parametrize(
    ("given_to", "y"), [("nobody", 0.2), ("fusion", -0.19), ("watch", -0.19), ("a watch without fusion", -0.19)]
)
@geometric
def test_left_stays_put_while_the_camera_goes_round(grounder, given_to, y):
    table, across = Tabletop(), [[1.3, 0, 0], [-1, 0, 0]]
    fusion = Fusion(observer=across if given_to == "fusion" else None)
    watch = Watch(grounder, observer=across if "watch" in given_to else None)
    for stamp, eye in ((0, EYE), (20, (1.24, 0, 0.5))):
        frame = table.photograph(eye, width=320)
        cloud, pose = PointCloud(frame.xyz, frame.rgb), frame.pose
        if "without" not in given_to:
            fusion.add(PosedFrame.from_cloud(cloud, pose), stamp)
            cloud, pose = fusion.map(), np.eye(4)
        watch.see(cloud, stamp, pose)
        (mug,) = watch.ground("the mug on the left").objects
        assert moved(mug.centroid, pose)[1] == pytest.approx(y, abs=0.04)


@geometric
def test_bounds_drop_points_and_mark_what_they_cut(bench):
    to_camera = np.linalg.inv(bench.table.photograph(width=40).pose)
    workspace, hand = (
        Volume.between([0.3, -0.3, -0.1], [1, 0.2, 0.5]),
        Volume.capsule([0.42, -0.12, 0], [0.42, 0.08, 0], 0.07),
    )
    bench.look(bounds=Bounds(workspace, [hand]).moved(to_camera))
    assert bench.watch.ground("the banana").status is Status.NOT_FOUND
    cut = bench.watch.ground("the red thing")
    assert (cut.objects + cut.alternatives)[0].truncated
    assert not bench.watch.ground("the bowl").objects[0].truncated


def test_a_map_is_named_from_its_keyframes_and_vouches_only_for_what_is_fresh(grounder, monkeypatch):
    table, fusion, watch = Tabletop(), Fusion(), Watch(grounder, max_object_age=20)

    def look(stamp, aim, eye=EYE):
        frame = table.photograph(eye, aim)
        fusion.add(PosedFrame.from_cloud(PointCloud(frame.xyz, frame.rgb), frame.pose), stamp)
        world = fusion.map()
        watch.see(replace(world, cloud=world.cloud.replaced(observer=[[0, 0, 0], [1, 0, 0]])), stamp)

    monkeypatch.setattr("position3d_ros.appearance.crop_sources.render_crop", None)
    look(0, (0.5, -0.35, 0))
    assert watch.ground("the bowl").objects[0].truncated
    look(5, AIM)
    assert not watch.ground("the bowl").objects[0].truncated
    look(15, (0.42, 0.5, 0))
    (banana,) = watch.ground("the banana").objects
    assert banana.last_seen == 5
    assert np.allclose(banana.centroid[:2], [0.42, -0.02], atol=0.03)
    look(40, (0.42, 0.5, 0))
    (mug,) = watch.ground("the red mug").objects
    assert (mug.last_seen, mug.truncated) == (40, False)  # this view cuts it, but an earlier one did not
    with pytest.raises(StaleError, match=r"the object was last seen 35\.0 s ago"):
        watch.ground("the banana")
    with pytest.raises(StaleError, match="places it by"):
        watch.ground("the mug left of the banana")


@pytest.mark.parametrize(
    ("outlook", "y"),
    [
        ({"observer": [[0, 0, -0.7], [1, 0, 0]]}, 0.2),
        ({"observer": [[1.3, 0, 0], [-1, 0, 0]]}, -0.19),
        ({"observer": [[1.3, 0, 0], [0, 1, 0]]}, -0.19),
        ({"viewpoint": [1.4, 0, 0.5]}, -0.19),
    ],
)
@geometric
def test_left_is_the_observers(grounder, tabletop, outlook, y):
    scene = grounder.encode(tabletop.cloud.replaced(**outlook))
    for text in ("the mug on the left", "the mug left of the bowl"):
        assert grounder.ground(scene, text).objects[0].centroid[1] == pytest.approx(y, abs=0.04)


def test_the_hand_off_has_a_support_and_the_scene_without_the_target(grounder, scene, tabletop):
    (found,) = grounder.ground(scene, "the red mug").objects
    assert np.allclose(found.box.support_plane(), [0, 0, 1, 0], atol=0.015)
    rest = scene.surroundings(found.indices, found.box).xyz
    assert not Volume(found.box).contains(rest[rest[:, 2] > 0.012]).any()
    assert len(rest) > 0.99 * (tabletop.cloud.valid().sum() - tabletop.masks["red mug"].sum())
