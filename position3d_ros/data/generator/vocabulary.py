"""Words for generated sentences. The model never ties a noun to an appearance: they teach it what a name looks like."""


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.replace("\n", ",").split(",") if item.strip()]


NOUNS = _items("""
mug, cup, bowl, plate, can, bottle, box, jar, tin, book, carton, packet, package, container, tub, glass, toy, ball, bag
coffee mug, tea cup, paper cup, wine glass, soup bowl, saucer, dish, tray, pot, pan, frying pan, kettle, teapot, jug
pitcher, flask, tumbler, lid, spoon, fork, knife, ladle, spatula, whisk, grater, peeler, can opener, bottle opener
cutting board, rolling pin, measuring cup, colander, funnel, lunch box, salt shaker, pepper mill, toaster, blender
water bottle, wine bottle, beer bottle, spray bottle, soda can, beer can, tuna can, cereal box, pizza box, tea box
milk carton, egg carton, juice box, jam jar, candy bar, chocolate bar, pill bottle, tissue box, shoe box, canister
apple, orange, lemon, lime, pear, peach, plum, banana, mango, avocado, tomato, potato, onion, carrot, cucumber, pepper
strawberry, pineapple, melon, egg, muffin, doughnut, bagel, sandwich, croissant, cookie, cake, loaf, sausage, snack
hammer, screwdriver, wrench, drill, saw, clamp, file, chisel, tape measure, spirit level, paint brush, glue gun, bolt
nut, screw, washer, gear, bearing, bracket, pipe, valve, spring, motor, battery, circuit board, cable, plug, charger
pen, pencil, marker, eraser, ruler, stapler, notebook, folder, binder, envelope, magazine, calculator, hole punch
phone, tablet, laptop, keyboard, mouse, remote, remote control, camera, speaker, game controller, hard drive, webcam
key, wallet, watch, coin, card, ring, comb, hair brush, hair dryer, toothbrush, razor, sponge, towel, napkin, cloth
candle, lighter, torch, light bulb, clock, alarm clock, vase, plant, flower pot, picture frame, basket, bucket, crate
shoe, sock, glove, hat, cap, scarf, belt, shirt, umbrella, backpack, purse, case, pouch, helmet, mask, syringe, vial
teddy bear, doll, robot, toy truck, toy train, rubber frog, figurine, puzzle, block, cube, die, tennis ball, baseball
football, elephant, horse, dog, cat, bear, rabbit, car, boat, plane, animal, tool, fruit, vegetable, drink, utensil
chair, armchair, stool, sofa, couch, bed, pillow, cushion, desk, table, coffee table, cabinet, dresser, nightstand
bookshelf, shelf, lamp, monitor, television, printer, fridge, microwave, oven, sink, toilet, bathtub, door, window
curtain, mirror, picture, whiteboard, radiator, trash can, suitcase, bench, wardrobe, rug, fan, heater, office chair
cylinder, sphere, brick, tube, roll, stick, disc, cone, part, device, gadget, beaker, test tube, dispenser, holder
""")
# Names that take no plural, and often no article.
MASS_NOUNS = _items("""
milk, juice, water, coffee, tea, sugar, salt, flour, rice, pasta, cereal, butter, cheese, yoghurt, bread, jam, honey
olive oil, vinegar, soy sauce, mayonnaise, mustard, ketchup, peanut butter, tuna, soup, chocolate, popcorn, soda, beer
soap, shampoo, toothpaste, lotion, sunscreen, bleach, detergent, hand sanitizer, glue, tape, paint, medicine, aspirin
chips, crackers, biscuits, noodles, beans, raisins, almonds, grapes, sweets, oats, tissues, napkins, vitamins, matches
scissors, pliers, tongs, tweezers, glasses, headphones, keys, paper towels, playing cards, sticky notes, cotton pads
Coke, Pepsi, Sprite, Fanta, Pringles, Oreos, Nutella, Doritos, Kleenex, Windex, Lego, Sharpie, Tabasco, Red Bull, Heinz
Cheerios, Skittles, Nescafe, Colgate, Lysol, Tide, Jell-O, Kit-Kat, M&Ms, Kellogg's, WD-40, Tylenol, iPhone, CDs
""")
PORTIONS = _items("box, bag, can, bottle, jar, pack, packet, tin, tub, roll, carton, tube, pair, piece, bar, bunch")
USES = _items(
    "cooking, mixing, cleaning, drinking, serving, baking, sewing, shaving, building, packing, washing, folding"
)
SYLLABLES = _items(
    "ba, ko, ri, zu, mel, tor, vin, sna, plo, dex, ium, ora, chi, gla, fen, wix, ster, o, la, nu, itz, ex"
)
GENERIC = _items("thing, thing, object, object, item, one")
MODIFIERS = _items("""
plastic, metal, wooden, glass, paper, cardboard, ceramic, rubber, steel, leather, fabric, foam, clear, transparent
shiny, dull, striped, dotted, spotted, checkered, patterned, plain, colourful, floral, round, square, oval, flat, curved
rectangular, cylindrical, pointy, thin, thick, narrow, soft, fluffy, empty, full, open, closed, dirty, clean, broken
crumpled, folded, old, new, fancy, electric, cordless, stuffed, toy, dark, pale, silver, golden, beige, teal
upside-down
""")
PARTS = _items(
    "lid, cap, handle, label, rim, top, logo, stripe, stripes, dots, sticker, lettering, base, cover, band, tip"
)
DETAILS = _items("""
with a handle, with a lid, with a spout, with a straw, with wheels, with a logo on it, with writing on it, with stars
with a picture of a cat, with the hearts, with a zigzag pattern, with holes in it, with the price tag, with two handles
with a pump, with a cork, with buttons, that has a handle, that has a label, made of wood, made of metal, made of glass
that is upside down, that says organic, full of water, with a long neck
""")
PURPOSES = _items("""
write with, drink out of, eat, eat with, read, cut with, clean with, wipe the table with, open a bottle with, sit on
pour water from, tighten a screw with, hit a nail with, play with, snack on, put flowers in, stir with, measure with
keep food in, dry my hands with, see in the dark with, call someone with, wear, drink, make holes with, cook in
""")
SUPPORTS = {
    "table": _items(
        "table, table, table, table, desk, counter, tabletop, bench, workbench, shelf, surface, board, mat"
    ),
    "bin": _items("bin, bin, crate, tote, tray, basket, drawer"),
    "floor": _items("floor, floor, ground, carpet"),
}
COLOUR_WORDS = {
    "grey": _items("grey, gray"),
    "purple": _items("purple, purple, violet"),
    "brown": _items("brown, brown, brown, tan"),
    "blue": _items("blue, blue, blue, blue, blue, navy"),
}
TINTS = _items("light, dark, bright, pale, mostly")

# In a frame, @ stands for the noun phrase.
ORDERS = _items("""
pick up @, pick up @, pick @, grab @, take @, get @, fetch @, find @, lift @, grasp @, bring me @, give me @, hand me @
pass me @, get me @, show me @, point to @, point at @, locate @, move @, remove @, select @, choose @, look for @
go get @, reach for @, hold @, take out @, put away @, throw away @, clear away @, pick @ up, hand @ over, take @ away
bring @ here, bring @ to me, put @ away, throw @ out, give @ to him, take @ to the kitchen, move @ out of the way
bring @ to the dishwasher, carry @ over to my room, wash @, open @, pack @, collect @, dig out @, tidy up @, go for @
""")
QUESTIONS = _items("""
can you @?, could you @?, would you @?, can you @, could you please @?, will you @?, would you be so kind as to @?
please @, please @., @ please, I want you to @, I'd like you to @., try to @, now @, just @, go ahead and @, let's @
""")
STATEMENTS = _items("""
I need @, I want @, I'd like @., where is @?, where's @, can I have @?, may I have @?, I'm looking for @., it is @.
it's @, this is @., I mean @, do you see @?, have you seen @?, which is @?, is there @?, I could use @., how about @?
would you mind getting @?, do you mind handing me @?, time for @, we are out of time so get @, the recipe calls for @.
my salad needs @., she asked for @, I can't reach @., what I want is @, help me find @, I dropped @
""")
ERRANDS = _items("my # needs @, I need @ for my #, @ for the #, bring @ for her #, our # could use @, take @ to the #")
DELIVERIES = _items("""
put @ in the #, put @ on the #, place @ on top of the #, drop @ into the #, move @ next to the #, stack @ on the #
put @ into my #, place @ beside the #, pick up @ and put it in the #, take @ and set it on the #, pour @ into the #
""")
PROHIBITIONS = _items("""
don't pick up @, do not touch @, don't take @, leave @, leave @ alone, never grab @, not @, no not @, avoid @, ignore @
don't move @, I don't want @, I do not need @, forget @, stay away from @, do not get @, keep off @, skip @
""")
SMALL_TALK = _items("""
hello, hi there, good morning, goodbye, stop, stop moving, wait, hold on, cancel, abort, never mind, no, yes, okay
thank you, thanks a lot, that's all, that will be all, well done, go home, come here, turn left, move back, slow down
how are you?, who are you?, what day is it?, are you there?, is it raining?, nothing, do nothing, I am done, sorry
it is getting late, we are finished, tell me a joke, testing one two, hmm, uh, let me think, look up, open your gripper
""")
OPENERS = _items("hey robot, ok, robot, hi, um, right, so, next, sorry, excuse me, alright, I'm hungry, I am thirsty")
CLOSERS = _items("""
please, please, thanks, thank you, pls, for me, now, right now, right away, if you can, quickly, carefully, will you
for my lunch, for the kids, for my coffee, so I can start, over there, when you're ready, that one
""")
FOLLOW_UPS = _items(
    "Get it, Take it, Pick it up, Grab that, Bring it here, That one, I want that, Hand it over, Lift it off"
)
NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}
ORDINALS = {1: ("first", "1st"), 2: ("second", "2nd"), 3: ("third", "3rd"), 4: ("fourth", "4th"), 5: ("fifth", "5th")}

# In a relation, @ stands for the anchor.
RELATIONS = {
    "left": _items("""left of @, left of @, to the left of @, to the left of @, on the left of @, on the left side of @
        just left of @, directly to the left of @, at the left of @, on the left-hand side of @, left from @
        with @ on its right, that has @ to its right, immediately to the left of @"""),
    "right": _items("""right of @, right of @, to the right of @, to the right of @, on the right of @, just right of @
        on the right side of @, directly to the right of @, at the right of @, on the right-hand side of @
        with @ on its left, that has @ to its left, immediately to the right of @"""),
    "front": _items("""in front of @, in front of @, in front of @, just in front of @, right in front of @, before @
        directly in front of @, infront of @, on this side of @, with @ behind it, nearer to me than @"""),
    "behind": _items("""behind @, behind @, behind @, just behind @, right behind @, directly behind @, in back of @
        at the back of @, beyond @, on the far side of @, with @ in front of it, partly hidden behind @, past @"""),
    "near": _items("""next to @, next to @, next to @, beside @, near @, by @, close to @, right next to @, alongside @
        adjacent to @, right beside @, right by @, up against @, touching @"""),
    "far": _items("far from @, far away from @, away from @, a long way from @"),
    "on": _items("""on @, on @, on top of @, on top of @, atop @, above @, over @, resting on @, stacked on @, upon @
        placed on @, standing on @, lying on @, sitting on top of @, supported by @, balanced on @"""),
    "under": _items("""under @, under @, below @, beneath @, underneath @, directly under @, right below @, holding up @
        with @ on top, with @ on it, that supports @, that has @ on top of it, that @ is standing on, covered by @"""),
    "inside": _items("in @, in @, inside @, inside @, inside of @, within @"),
    "holds": _items("with @ in it, holding @, containing @, that has @ inside, that contains @"),
    "closest": _items("closest to @, closest to @, nearest to @, nearest @, closer to @, nearer to @"),
    "farthest": _items("farthest from @, furthest from @, farthest away from @, further from @, most distant from @"),
}
BETWEEN = _items("between, between, between, in between, halfway between, in the middle of")
LINKS = _items("that is, that's, which is, sitting, located, placed, standing, lying, you see, thats")

# For each scale: adjectives, and phrases that follow the noun.
EXTREMES = {
    "left": (
        _items("leftmost, leftmost, left, left-most, left-hand, far left"),
        _items(
            "on the left, on the left, furthest left, farthest to the left, on the far left, "
            "at the left end, to my left"
        ),
    ),
    "right": (
        _items("rightmost, rightmost, right, right-most, right-hand, far right"),
        _items(
            "on the right, on the right, furthest right, farthest to the right, on the far right, "
            "at the right end, to my right"
        ),
    ),
    "near": (
        _items("nearest, nearest, closest, closest, front, nearer, closer, frontmost, near"),
        _items("""closest to me, nearest to me, closest to the camera, nearest the camera
        nearest to the camera, in front
            closest to you, nearest you, at the front, in the front, closest to the robot, in the foreground
            closest"""),
    ),
    "far": (
        _items("farthest, furthest, back, rear, far, farther, further, most distant, rearmost"),
        _items("""farthest from me, furthest from me, farthest from the camera, furthest from the camera, at the back
            furthest away, farthest away, in the back, furthest back, farthest from you, in the background"""),
    ),
    "top": (
        _items("top, topmost, highest, upper, uppermost"),
        _items("on top, at the top, highest up, on top of the stack, at the top of the pile, on top of the others"),
    ),
    "bottom": (
        _items("bottom, lowest, lower, bottommost"),
        _items("at the bottom, on the bottom, lowest down, at the bottom of the stack, under the others, at the base"),
    ),
    "tall": (_items("tallest, tallest, taller, tall"), _items("that is tallest, that stands tallest")),
    "short": (_items("shortest, shortest, shorter, short, flattest"), _items("that is shortest")),
    "big": (
        _items("biggest, largest, bigger, larger, big, large, huge"),
        _items("that is biggest, that is the largest"),
    ),
    "small": (_items("smallest, smallest, smaller, small, little, tiny"), _items("that is smallest")),
    "long": (_items("longest, longer, widest, long"), _items("that is longest")),
    **{
        f"{depth} {side}": (
            [f"{depth} {side}", f"{depth}-{side}", f"{side} {depth}"],
            [f"{at} the {depth} {side}" for at in ("at", "in", "on")] + [f"in the {other} {side} corner"],
        )
        for depth, other in (("front", "near"), ("back", "far"))
        for side in ("left", "right")
    },
    "middle": (
        _items("middle, middle, central, centre, center"),
        _items("in the middle, in the centre, in the center"),
    ),
}
COUNTED_FROM = {
    "left": _items("from the left, from the left, from left, counting from the left, from left to right"),
    "right": _items("from the right, from the right, from right, counting from the right, from right to left"),
    "near": _items("from the front, from me, from the camera, starting from the nearest, from front to back"),
    "far": _items("from the back, from the rear, starting from the farthest"),
    "top": _items("from the top, from the top of the pile, from the top of the stack, counting down"),
    "bottom": _items("from the bottom, from the bottom of the pile, from the bottom of the stack, counting up"),
}
ROWS = {
    True: _items("in the front row, of the front row, in the nearest row, in the first row, at the front"),
    False: _items("in the back row, of the back row, in the rear row, in the far row, at the back"),
}
POSES = {
    "lying": _items("lying down, lying on its side, on its side, lying flat, knocked over, tipped over, laid flat"),
    "standing": _items("standing up, standing, upright, standing upright, standing on end"),
}
POSE_ADJECTIVES = {
    "lying": _items("fallen, lying, toppled, horizontal"),
    "standing": _items("upright, standing, vertical"),
}
LACKS = _items(
    "without a, without the, with no, that has no, that doesn't have a, that does not have the, that lacks a"
)
STACKS = _items("in the stack, in the pile, of the stack, of the pile, in the heap, in the column, in that tower")
NEGATIONS = _items("that is not, that isn't, that's not, which is not, thats not, not")
EXCEPTIONS = _items("but not, that is not, that isn't, that's not, other than, except, not, apart from")


def plural(name: str) -> str:
    """The plural of a noun."""
    irregular = {"knife": "knives", "shelf": "shelves", "loaf": "loaves", "mouse": "mice", "die": "dice"}
    if name in irregular:
        return irregular[name]
    if name.endswith(("s", "x", "ch", "sh", "ato")):
        return name + "es"
    return name[:-1] + "ies" if name.endswith("y") and name[-2] not in "aeiou" else name + "s"
