"""This table lists the kinds of things in generated rooms, with their names, their sizes and their meshes' source."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.random import Generator
from skimage.color import rgb2lab

from position3d_ros.cloud.colour_terms import COLOUR_NAMES, colour_shares
from position3d_ros.data.generator.assets import Asset
from position3d_ros.data.generator.paint import Paint, object_paint, shade
from position3d_ros.data.generator.rooms import builders as make
from position3d_ros.data.generator.shapes import SHAPES, Mesh, turn
from position3d_ros.data.generator.world import Body

Builder = Callable[[Generator, float, float, float], Mesh]
_WOOD = ("brown", "brown", "brown", "white", "white", "black", "grey")
_CLOTH = ("grey", "black", "brown", "white", "blue", *COLOUR_NAMES)
_WHITE = ("white",) * 6 + ("grey",)
_DARK = ("black", "black", "black", "black", "grey", "white")
_METAL = ("white", "white", "grey", "grey", "black")
_ASSET_SHARE = 0.5
_LEEWAY = (1.5, 1.7, 1.7)  # by which a model may be wider, deeper and higher than its kind


@dataclass(frozen=True)
class Kind:
    names: str  # the commonest first, with commas between them; kinds may share one
    build: Builder | None
    least: tuple[float, float, float]  # width, depth and height
    most: tuple[float, float, float]
    colours: tuple[str, ...]
    assets: str = ""  # a pattern for the names of its models
    printed: float = 0.1


def _shape(name: str) -> Builder:
    return lambda rng, *size: SHAPES[name].build(rng).resized(size)


_drawers, _books = partial(make.cabinet, drawers=True), partial(make.shelves, books=True)
_swivel, _mirror = partial(make.chair, swivels=True), partial(make.framed, part=make.PANE)

# fmt: off
_KINDS = [
    Kind("chair, seat, dining chair", make.chair, (.4, .42, .75), (.56, .58, 1), _WOOD + _CLOTH,
         r"(?!relax|deck|beach|bar|baby|ryokan)(\w+ )?chair( with cushion)?"),
    Kind("office chair, chair, desk chair, swivel chair, rolling chair", _swivel, (.48, .5, .82), (.62, .65, 1.2),
         _DARK + _CLOTH[:8]),
    Kind("armchair, chair, sofa chair, lounge chair", make.sofa, (.68, .7, .72), (1, .95, 1), _CLOTH,
         r"(\w+ )?armchair"),
    Kind("stool, bar stool, seat", make.stool, (.3, .3, .42), (.42, .42, .8), _WOOD, r"(bar )?stool|bar chair"),
    Kind("couch, sofa, loveseat", make.sofa, (1.35, .8, .72), (2.5, 1.05, 1), _CLOTH,
         r"(?!corner|opened)(\w+ )?(sofa|couch)( . seats)?"),
    Kind("sectional, couch, sofa, corner sofa", make.corner_sofa, (2.1, 1.6, .75), (3.1, 2.6, .95), _CLOTH,
         "corner sofa"),
    Kind("ottoman, footstool, footrest, pouffe", make.pouffe, (.4, .38, .33), (.9, .7, .48), _CLOTH),
    Kind("bench, seat", make.table, (1, .35, .42), (2, .5, .5), _WOOD, r"(\w+ )?bench"),
    Kind("table, dining table, conference table", make.table, (.8, .7, .7), (2.6, 1.2, .78), _WOOD,
         r"(oak |black |glass |round |folding |cafe |wooden \w* ?)?table( with tablecloth| on trestles)?"),
    Kind("coffee table, table, low table", make.table, (.7, .45, .35), (1.3, .8, .5), _WOOD, "coffee table"),
    Kind("end table, table, side table", make.table, (.38, .38, .45), (.65, .6, .68), _WOOD),
    Kind("desk, table, workstation", make.desk, (1, .55, .72), (2.1, .85, .78), _WOOD,
         r"(wooden )?desk( table)?|workbench"),
    Kind("bed, mattress", make.bed, (.95, 1.9, .42), (1.9, 2.15, .75), _CLOTH + _WHITE, r"(iron |child |day )?bed",
         .35),
    Kind("pillow, cushion", make.pillow, (.38, .2, .14), (.7, .42, .42), _CLOTH + _WHITE, printed=.25),
    Kind("nightstand, bedside table, night stand, cabinet", _drawers, (.38, .35, .45), (.65, .5, .7), _WOOD,
         "bedside table"),
    Kind("dresser, chest of drawers, drawers, cabinet", _drawers, (.6, .42, .7), (1.6, .58, 1.3), _WOOD, "dresser.*"),
    Kind("file cabinet, filing cabinet, cabinet, drawers", _drawers, (.38, .45, .6), (.9, .65, 1.4), _METAL,
         "filing cabinet|safe"),
    Kind("cabinet, cupboard, sideboard", make.cabinet, (.5, .35, .6), (1.9, .6, 1.9), _WOOD, "cupboard|high cabinet"),
    Kind("wardrobe, closet, cabinet, armoire", make.cabinet, (.8, .5, 1.75), (2.2, .68, 2.3), _WOOD, "wardrobe"),
    Kind("tv stand, cabinet, media console", make.cabinet, (.9, .38, .4), (1.9, .55, .75), _WOOD,
         "tv stand|television cabinet"),
    Kind("kitchen cabinet, cabinet, lower cabinets, cupboard", make.cabinet, (.5, .58, .84), (2.6, .62, .88), _WOOD),
    Kind("upper cabinet, kitchen cabinet, cabinet, cupboard, wall cabinet", make.cabinet, (.5, .3, .45),
         (2.6, .38, .95), _WOOD),
    Kind("bathroom vanity, cabinet, bathroom cabinet, vanity", make.cabinet, (.6, .48, .72), (1.6, .58, .8), _WOOD),
    Kind("counter, countertop, kitchen counter, worktop", make.block, (.5, .62, .04), (2.6, .66, .06), _METAL + _WOOD,
         printed=.3),
    Kind("shelf, shelves, shelving unit, rack", make.shelves, (.5, .28, .6), (1.8, .55, 2), _WOOD,
         r"(vertical )?shelves"),
    Kind("bookshelf, bookcase, shelf", _books, (.6, .26, .9), (2.6, .38, 2.2), _WOOD, r"(full )?bookcase"),
    Kind("wall shelf, shelf", make.shelves, (.5, .18, .2), (1.6, .35, .7), _WOOD),
    Kind("refrigerator, fridge, freezer", make.cabinet, (.6, .62, 1.4), (.95, .78, 1.85), _METAL,
         r"refrigerator|(large )?fridge"),
    Kind("mini fridge, refrigerator, fridge", make.block, (.45, .45, .5), (.55, .55, .9), _METAL),
    Kind("stove, oven, cooker, range", make.block, (.58, .6, .88), (.8, .68, .95), _METAL, r"(large |propane )stove"),
    Kind("dishwasher", make.block, (.58, .58, .82), (.62, .62, .86), _METAL),
    Kind("washing machine, washer, dryer", make.block, (.6, .6, .84), (.72, .72, 1.05), _WHITE,
         ".*(washing|dryer) machine"),
    Kind("microwave, microwave oven", make.block, (.44, .32, .26), (.62, .44, .38), _METAL, "microwave|small oven"),
    Kind("range hood, hood", make.block, (.6, .42, .12), (.9, .52, .3), _METAL, r"(range )?hood"),
    Kind("coffee maker, coffee machine, appliance", make.block, (.18, .22, .28), (.3, .35, .42), _DARK,
         "coffee (maker|brewer|machine)|blender|mixer"),
    Kind("toaster, toaster oven, appliance", make.pouffe, (.26, .16, .17), (.42, .3, .26), _METAL, "toaster|bread box"),
    Kind("sink, basin, washbasin", make.basin, (.42, .38, .14), (.8, .5, .22), _WHITE),
    Kind("toilet, commode", make.toilet, (.4, .65, .68), (.5, .76, .85), _WHITE, "toilets unit", 0),
    Kind("urinal", make.basin, (.32, .3, .5), (.45, .38, .7), _WHITE, "urinal", 0),
    Kind("bathtub, tub, bath", make.basin, (1.45, .7, .38), (1.8, .82, .58), _WHITE, "bath", 0),
    Kind("shower, shower stall", make.framed, (.8, .8, 1.9), (1.2, .95, 2.2), _WHITE, "shower stall"),
    Kind("shower curtain, curtain", make.drape, (.4, .08, 1.6), (1.5, .2, 1.85), _CLOTH + _WHITE, printed=.4),
    Kind("toilet paper, toilet roll, paper roll", _shape("can"), (.11, .11, .1), (.16, .14, .14), _WHITE, printed=0),
    Kind("dispenser, paper towel dispenser, soap dispenser", make.pouffe, (.11, .1, .18), (.36, .24, .42), _METAL),
    Kind("towel, cloth", make.drape, (.22, .05, .35), (.65, .12, .95), _CLOTH + _WHITE),
    Kind("curtain, drapes, curtains", make.drape, (.4, .08, 1.3), (3, .2, 2.4), _CLOTH, printed=.25),
    Kind("blinds, window, shade", make.block, (.7, .03, .7), (2, .06, 1.6), _WHITE),
    Kind("window", make.window, (.6, .08, .6), (2.4, .14, 1.7), _WHITE, printed=0),
    Kind("door, doorway, entrance", make.door, (.75, .05, 1.98), (1.05, .12, 2.15), _WOOD, printed=.05),
    Kind("picture, painting, poster, photo, artwork", make.framed, (.25, .012, .25), (1.2, .05, .95), _CLOTH,
         printed=1),
    Kind("whiteboard, board", make.framed, (.9, .02, .7), (2.8, .05, 1.3), ("white",)),
    Kind("blackboard, board, bulletin board, chalkboard", make.framed, (.8, .02, .6), (2.8, .05, 1.3),
         ("black", "green", "brown"), printed=.4),
    Kind("mirror", _mirror, (.4, .02, .6), (1.5, .05, 1.2), _METAL),
    Kind("clock, wall clock", _shape("ball"), (.25, .04, .25), (.38, .07, .38), _METAL, printed=.5),
    Kind("light switch, switch, socket, outlet", make.block, (.08, .012, .08), (.16, .025, .13), _WHITE),
    Kind("radiator, heater", make.ribbed, (.6, .08, .4), (1.9, .24, .8), _WHITE, "radiator"),
    Kind("air conditioner, heater", make.block, (.6, .2, .26), (1.1, .35, .5), _WHITE),
    Kind("fire extinguisher", _shape("bottle"), (.13, .13, .4), (.18, .18, .6), ("red",), "extinguisher"),
    Kind("tv, television, screen", make.screen, (.7, .04, .48), (1.45, .24, .9), ("black",), r"(wall flat )?tv", 0),
    Kind("monitor, screen, computer, display", make.screen, (.4, .15, .36), (.68, .22, .52), _DARK, "apple imac 2004",
         0),
    Kind("keyboard", make.block, (.34, .12, .02), (.47, .18, .04), _DARK),
    Kind("laptop, computer, notebook", make.laptop, (.3, .21, .2), (.38, .27, .26), _DARK, "laptop|apple ibook"),
    Kind("computer tower, computer, pc", make.block, (.16, .38, .35), (.22, .5, .48), _DARK),
    Kind("printer, scanner", make.block, (.38, .33, .18), (.55, .5, .42), _METAL, "inkjet.*"),
    Kind("copier, printer, copy machine", _drawers, (.58, .58, .95), (1.1, .75, 1.25), _WHITE),
    Kind("telephone, phone", make.lump, (.17, .17, .07), (.25, .23, .14), _DARK, "phone"),
    Kind("speaker", make.block, (.14, .16, .22), (.3, .32, .6), _DARK, "speaker|mini stereo|radio"),
    Kind("lamp, table lamp, desk lamp, light", make.lamp, (.18, .18, .35), (.42, .42, .75), _WHITE + _WOOD,
         r"(desk|little|pedestal vase) lamp"),
    Kind("floor lamp, lamp, light", make.lamp, (.28, .28, 1.35), (.5, .5, 1.85), _WHITE + _DARK),
    Kind("wall lamp, lamp, light", make.lamp, (.14, .14, .18), (.3, .25, .35), _WHITE, "wall (light|spotlight)"),
    Kind("plant, potted plant, flowers", make.plant, (.25, .25, .3), (.7, .7, 1.3), ("green",),
         r"(\w+ )?plant|yucca|ficus|spathiphyllum|orchids|tulips|flowers|white lily|bonsai tree", 0),
    Kind("trash can, bin, garbage can, recycling bin, wastebasket", make.bucket, (.24, .2, .27), (.55, .45, .8),
         (*_DARK, "blue", "grey", "white"), r"dustbin|.*trash ?can|recycling bin"),
    Kind("basket, laundry basket, hamper, bin", make.bucket, (.35, .3, .22), (.62, .45, .65), _CLOTH, r"\w+ basket"),
    Kind("box, cardboard box, carton, storage bin, container", make.block, (.22, .2, .12), (.65, .5, .5),
         ("brown", "brown", "white", *_CLOTH), r"(open )?cardboard box|crate|gift", .4),
    Kind("backpack, bag, rucksack", make.lump, (.3, .2, .25), (.45, .4, .52), _DARK + _CLOTH, "backpack"),
    Kind("bag, handbag, purse", make.lump, (.25, .14, .2), (.55, .35, .42), _CLOTH, "handbag|briefcase", .3),
    Kind("suitcase, luggage", make.pouffe, (.36, .22, .25), (.7, .45, .75), _DARK + _CLOTH, "suitcase"),
    Kind("clothes, clothing, blanket, laundry", make.lump, (.3, .25, .07), (.8, .6, .25), _CLOTH, "folded clothes", .4),
    Kind("jacket, coat, clothes", make.drape, (.35, .12, .6), (.9, .3, 1.1), _CLOTH, "hanging clothes|suit|jacket"),
    Kind("shoes, shoe, sneakers, slippers", make.lump, (.2, .25, .08), (.3, .32, .15), _CLOTH,
         "sneakers|slippers|woman shoes|mocassin"),
    Kind("books, book, papers", make.block, (.18, .14, .025), (.35, .3, .22), _CLOTH, "book", .7),
    Kind("bottle", _shape("bottle"), (.06, .06, .18), (.11, .11, .32), _CLOTH, printed=.6),
    Kind("cup, mug", _shape("mug"), (.1, .08, .09), (.13, .1, .14), _CLOTH),
    Kind("bowl, dish, pot", _shape("bowl"), (.16, .16, .06), (.3, .3, .15), _CLOTH, "bowl.*|large pan"),
    Kind("vase, jar", _shape("vase"), (.1, .1, .2), (.22, .22, .45), _CLOTH, "vase"),
    Kind("toy, stuffed animal", _shape("toy"), (.18, .15, .15), (.45, .35, .4), _CLOTH,
         "teddy bear|rabbit|rocking horse", .5),
    Kind("rug, carpet, mat", make.block, (.7, .45, .008), (2.6, 1.9, .02), _CLOTH, printed=.6),
    Kind("cart, trolley", make.shelves, (.5, .38, .7), (.95, .55, 1.1), _METAL),
    Kind("bicycle, bike", None, (1, .4, .8), (1.8, .6, 1.1), _CLOTH, "bicycle|bike|indoor bike"),
    Kind("guitar, guitar case, instrument", None, (.3, .1, .9), (.45, .2, 1.1), _WOOD, "electric guitar"),
    Kind("piano, instrument", None, (1.3, .5, 1), (1.6, .7, 1.3), _DARK, r"\w+ piano"),
    Kind("fan", None, (.3, .2, .35), (.45, .35, .6), _METAL, r"(table|rigged) fan"),
    Kind("ladder, step ladder", None, (.4, .5, .8), (.6, 1, 1.8), _METAL, ".*step ladder"),
    Kind("water cooler, water dispenser", make.block, (.3, .3, 1), (.38, .38, 1.4), _WHITE, "water cooler"),
    Kind("fireplace", make.framed, (1, .25, 1), (1.7, .5, 1.3), _WOOD, "fireplace"),
]
# fmt: on
KINDS = {kind.names.partition(",")[0]: kind for kind in _KINDS}
NAMES = {name: kind.names.split(", ") for name, kind in KINDS.items()}
NAMES |= {"wall": ["wall"], "floor": ["floor", "ground"], "ceiling": ["ceiling"]}


@dataclass(frozen=True, eq=False)
class Piece:
    """A piece is a body at the origin, with its size and the height at which things stand on it."""

    body: Body
    size: np.ndarray
    top: float


def make_piece(rng: Generator, assets: tuple[Asset, ...], name: str, size: np.ndarray | None = None) -> Piece | None:
    """Make one of KINDS, or return None if it needs a 3D model and there is none. `size` may hold NaNs."""
    kind, models = KINDS[name], _models(assets, name)
    drawn = rng.uniform(kind.least, kind.most)
    wanted = drawn if size is None else np.where(np.isnan(size), drawn, size)
    colour = str(rng.choice(kind.colours))
    if models and (kind.build is None or rng.random() < min(_ASSET_SHARE, 0.15 * len(models))):
        model = models[rng.integers(len(models))]
        own = model.mesh.size * rng.uniform(0.9, 1.1, 3)
        wanted = own if size is None else np.where(np.isnan(size), own, size)
        mesh = model.mesh.resized(wanted)
        paint = _paint(rng, kind, colour, mesh)
        if rng.random() < 0.5:
            paint = Paint(model.colours[0], trim=tuple(model.colours[1:]))
            colour = COLOUR_NAMES[colour_shares(rgb2lab(model.colours[:1] / 255)).argmax()]
        top = model.top * wanted[2]
    elif kind.build is None:
        return None
    else:
        mesh = kind.build(rng, *wanted)
        paint, top = _paint(rng, kind, colour, mesh), 0.45 if "sofa" in kind.names else wanted[2]
    return Piece(Body(name, mesh, paint, np.zeros(3), np.eye(3), colour=colour, rests_on=0), wanted, top)


@cache
def _models(assets: tuple[Asset, ...], name: str) -> list[Asset]:
    """Those of a fitting name and size, with their long side where the kind has it."""
    kind, models = KINDS[name], []
    for asset in (asset for asset in assets if re.fullmatch(kind.assets, asset.name)):
        crosswise = asset.mesh.size[1] > 1.3 * asset.mesh.size[0] and kind.most[0] > 1.3 * kind.most[1]
        mesh = asset.mesh.moved(rotation=turn("z", 90 * crosswise))
        if (mesh.size > 0.6 * np.array(kind.least)).all() and (mesh.size < np.multiply(kind.most, _LEEWAY)).all():
            models.append(replace(asset, mesh=mesh))
    return models


def _paint(rng: Generator, kind: Kind, colour: str, mesh: Mesh) -> Paint:
    paint = object_paint(rng, colour, mesh.vertices, rng.random() < kind.printed)
    frame = [shade(rng, str(rng.choice(_WOOD))) if rng.random() < 0.5 else paint.base for _ in range(2)]
    contents = [shade(rng) if "shel" in kind.names else paint.base for _ in range(3, make.PANE + 1)]
    return replace(paint, trim=(*frame, *contents))
