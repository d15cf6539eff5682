"""The corpus marks whole descriptions. For training, these patterns find the containers and the parts within them."""

import re

from position3d_ros.data.generator.language.vocabulary import items

GRIPS = items("""
handle, handles, neck, rim, stem, strap, straps, grip, spout, shaft, lid, cap, base, tail, leg, ear, cord, hook, blade
brim, collar, stalk, knob, barrel, sleeve, laces, frame, backrest, arm, string, loop, tab, head, nozzle, spine, heel
""")
PARTS = GRIPS + items("""
door, door, drawer, drawer, shelf, seat, armrest, headrest, cushion, wheel, tyre, pedal, saddle, screen, display, key
button, power button, switch, dial, lever, trigger, plug, cable, label, sticker, logo, cover, flap, zip, pocket, hinge
lock, keyhole, latch, tap, drain, tray, rack, shade, bulb, stand, foot, legs, tip, nib, cork, pump, straw, teeth, jaws
bristles, leaves, pot, flowers, peel, crust, page, keypad, keyboard, trackpad, lens, antenna, battery, chuck, bit, vent
grille, burner, hob, window, panel, headboard, mattress, tank, rung, step, hose, filter, opening, mouth, hood, roof
wing, sole, toe, buckle, clasp, hands, face, clip, rail, bar, cuff, port, slot, light, bell, basket, top drawer
footrest
""")
OWNERS = items("""
mum, dad, mother, father, sister, brother, son, daughter, wife, husband, grandma, grandad, baby, kid, child, friend
boss, neighbour, colleague, customer, patient, guest, teacher, nurse, doctor, chef, driver, visitor, resident, cat, dog
puppy
""")
# These stand before "of the" without naming a part, or after it without naming one thing.
_NO_PART = """one ones any all each either both some none most rest half two three four five first second third last
    front back left right middle centre center top bottom end side edge corner inside outside rear out ahead instead
    picture photo contents lot few couple pair piece slice copy whichever which size colour color upper lower infront
    ontop opposite"""
_NO_WHOLE = "two three four five six pair pile stack row group lot bunch set line room kitchen office same"
_NO_OWNER = "it that what there here he she who let where one thing today yesterday morning week rubik"
_ARTICLE, _WORD = r"(?:the|that|this|my|your|a|an)", r"(?!(?:is|are|in|on|at|to|by|of|with|and|or|that|near)\b)[\w-]+"
_COMPARATIVE = r"(?:tall|short|small|bigg|larg|long|fatt|thinn|near|clos|farth|furth|dark|light|high|wid)(?:er|est)"
_CONTAINER = re.compile(
    r"\b(?:in|inside|inside of|within|out of) ((?:the|my|that|this|your) "
    r"(?!(?:\w+ )?(?:front|back|middle|cent|corner|row|way|left|right|foreground|top|bottom|rear|end|same|room|shape|"
    r"two|stack|pile|group))"
    r"[\w -]+?)(?= (?:on|by|near|next|under|that|which|with|and|to|at|in|behind|beside|left|right|closest)\b|[.,?!]|$)",
    re.IGNORECASE,
)


def _none_of(words: list[str]) -> str:
    return rf"(?!(?:{'|'.join(words)})\b)"


_PART = rf"(?:{_WORD} +){{0,2}}{_none_of([*_NO_PART.split(), _COMPARATIVE])}{_WORD}"
_PART_PATTERNS = [
    re.compile(rf" *{pattern}[ .?!]*", re.IGNORECASE)
    for pattern in (
        rf"(?P<whole>[\w' -]+?) +by +(?P<part>(?:the|its) +(?:{'|'.join(GRIPS)}))",
        rf"(?P<part>(?:{_ARTICLE} +)?{_PART}) +of +(?P<whole>{_ARTICLE} +{_none_of([*_NO_WHOLE.split(), *OWNERS])}"
        rf"{_none_of([rf'(?:{_WORD} +)?(?:pile|stack|row|group)'])}[\w' -]+?)",
        rf"(?P<whole>{_ARTICLE} +(?:{_WORD} +){{0,3}}{_none_of([*_NO_OWNER.split(), *OWNERS])}{_WORD})'s +"
        rf"(?P<part>{_PART})",
    )
]


def find_containers(description: str) -> list[tuple[int, int]]:
    """Return the spans of what follows "in the" and is no mere position."""
    return [found.span(1) for found in _CONTAINER.finditer(description)]


def find_part(description: str) -> list[tuple[int, int]]:
    """If a part of a thing is meant, return the spans of that part and of that thing."""
    found = next(filter(None, (pattern.fullmatch(description) for pattern in _PART_PATTERNS)), None)
    return [found.span("part"), found.span("whole")] if found else []
