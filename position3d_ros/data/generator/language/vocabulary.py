"""Generated sentences use these words. They teach the model what a name looks like, never how its object looks."""


def items(text: str) -> list[str]:
    return [item.strip() for item in text.replace("\n", ",").split(",") if item.strip()]


NOUNS = items("""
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
MASS_NOUNS = items("""
milk, juice, water, coffee, tea, sugar, salt, flour, rice, pasta, cereal, butter, cheese, yoghurt, bread, jam, honey
olive oil, vinegar, soy sauce, mayonnaise, mustard, ketchup, peanut butter, tuna, soup, chocolate, popcorn, soda, beer
soap, shampoo, toothpaste, lotion, sunscreen, bleach, detergent, hand sanitizer, glue, tape, paint, medicine, aspirin
chips, crackers, biscuits, noodles, beans, raisins, almonds, grapes, sweets, oats, tissues, napkins, vitamins, matches
scissors, pliers, tongs, tweezers, glasses, headphones, keys, paper towels, playing cards, sticky notes, cotton pads
Coke, Pepsi, Sprite, Fanta, Pringles, Oreos, Nutella, Doritos, Kleenex, Windex, Lego, Sharpie, Tabasco, Red Bull, Heinz
Cheerios, Skittles, Nescafe, Colgate, Lysol, Tide, Jell-O, Kit-Kat, M&Ms, Kellogg's, WD-40, Tylenol, iPhone, CDs
""")
PORTIONS = items("box, bag, can, bottle, jar, pack, packet, tin, tub, roll, carton, tube, pair, piece, bar, bunch")
USES = items(
    "cooking, mixing, cleaning, drinking, serving, baking, sewing, shaving, building, packing, washing, folding"
)
SYLLABLES = items(
    "ba, ko, ri, zu, mel, tor, vin, sna, plo, dex, ium, ora, chi, gla, fen, wix, ster, o, la, nu, itz, ex"
)
GENERIC = items("thing, thing, object, object, item, one")
MODIFIERS = items("""
plastic, metal, wooden, glass, paper, cardboard, ceramic, rubber, steel, leather, fabric, foam, clear, transparent
shiny, dull, striped, dotted, spotted, checkered, patterned, plain, colourful, floral, round, square, oval, flat, curved
rectangular, cylindrical, pointy, thin, thick, narrow, soft, fluffy, empty, full, open, closed, dirty, clean, broken
crumpled, folded, old, new, fancy, electric, cordless, stuffed, toy, dark, pale, silver, golden, beige, teal
upside-down
""")
PARTS = items("""
lid, cap, handle, label, rim, top, logo, stripe, stripes, dots, sticker, lettering, base, cover, band, tip, handles
grip, blade, spout, strap, tab, ring, button, buttons, wheels, legs, stem, neck, nozzle, trigger, cord, hat, face, ears
spine, seat, frame, knob, pattern, print, wrapper, bristles, laces, zip, edge, lining, bottom, head, leaves, cushion
screen
""")
PRINTED_ON = items("""
on the cover, on the front, on the side, on the label, on the lid, on the back, printed on it, drawn on it, on its side
on the packet, on the wrapper, painted on it, pictured on it, stuck to it
""")
INSCRIPTIONS = items("that says, marked, labelled, labeled, saying, that reads, with the word, branded, called")
STATES = items("""
that is half full, that's been opened, that is still sealed, with nothing in it, that is switched on, that got squashed
that has been used, with a dent, with a crack, that is torn, that looks new, still in its wrapper, with the lid off
""")
VERBS = items("""
cut, open, wipe, fix, stir, pour, carry, measure, write on, clean, tighten, hang up, dry, peel, hold, store, wrap, mark
light, sweep, glue, charge, mix, water, drill, paint, cover, weigh, serve, eat, drink, scrub, sharpen, tie, heat, make
""")
DETAILS = items("""
with a handle, with a lid, with a spout, with a straw, with wheels, with a logo on it, with writing on it, with stars
with a picture of a cat, with the hearts, with a zigzag pattern, with holes in it, with the price tag, with two handles
with a pump, with a cork, with buttons, that has a handle, that has a label, made of wood, made of metal, made of glass
that is upside down, that says organic, full of water, with a long neck
""")
PURPOSES = {
    purpose: items(nouns)
    for purpose, nouns in {
        "write with": "pen, pencil, marker", "write in": "notebook", "drink out of": "mug, cup, glass, tumbler",
        "eat": "apple, banana, sandwich, cookie, pear, muffin", "eat with": "fork, spoon", "read": "book, magazine",
        "cut with": "knife, scissors, saw", "clean with": "sponge, cloth, soap", "wipe the table with": "cloth, sponge",
        "open a bottle with": "bottle opener", "sit on": "chair, stool, couch, sofa, bench, armchair",
        "pour water from": "jug, kettle, pitcher, bottle", "tighten a screw with": "screwdriver", "sleep in": "bed",
        "hit a nail with": "hammer", "play with": "toy, ball, doll, puzzle", "snack on": "chips, crackers, cookie",
        "put flowers in": "vase", "stir with": "spoon, whisk", "measure with": "ruler, tape measure",
        "keep food in": "lunch box, container, jar, refrigerator", "dry my hands with": "towel, napkin",
        "see in the dark with": "torch, lamp", "call someone with": "phone, telephone", "wear": "hat, shirt, jacket",
        "drink": "juice, water, milk, soda, beer", "make holes with": "drill, hole punch", "cook in": "pot, pan, stove",
        "throw rubbish in": "trash can, bin", "wash my hands in": "sink", "tell the time with": "clock, watch",
        "type on": "keyboard, laptop", "boil water in": "kettle, pot", "stick paper with": "glue, tape",
        "eat soup from": "bowl", "carry things in": "bag, backpack, basket, box", "print with": "printer, copier",
        "watch films on": "tv, television, laptop", "take pictures with": "camera", "brush my teeth with": "toothbrush",
    }.items()
}  # fmt: skip
FURNISHINGS = items("""
pantry cabinet, cabinet door, closet door, sliding door, shower door, stall, door frame, windowsill, ledge
railing, rail, handrail, stairs, pillar, column, divider, podium, easel, projector, screen, map, sign, banner
calendar, decoration, statue, vent, thermostat, ceiling light, chandelier, spotlight, dish rack, coat rack
shoe rack, towel rack, hanger, paper towel roll, tissue box, soap dish, plunger, scale, hand dryer, mop, broom
vacuum cleaner, ironing board, bucket, mailbox, locker, safe, chest, trunk, crate, tray, organizer, binder, folder
paper, stack of chairs, folded chair, recliner, futon, bean bag, crib, bunk bed, headboard, round table
pool table, ping pong table, kitchen island, bar, vending machine, coffee kettle, rice cooker, water pitcher
dryer, laundry hamper, duffel bag, luggage rack, treadmill, exercise machine, dumbbell, keyboard piano
music stand, record player, stereo, router, power strip, alarm clock, person
""")
# Adjectives that people add without comparing the thing with another.
IDLE_SIZES = items("big, small, large, little, long, tall")
IDLE_SHAPES = items("rectangular, square, round, standard, ordinary, plain, simple, tiny, large, small, single")
SUPPORTS = {
    "table": items("table, table, table, table, desk, counter, tabletop, bench, workbench, shelf, surface, board, mat"),
    "bin": items("bin, bin, crate, tote, tray, basket, drawer"),
    "floor": items("floor, floor, ground, carpet"),
}
COLOUR_WORDS = {
    "grey": items("grey, gray"),
    "purple": items("purple, purple, violet"),
    "brown": items("brown, brown, brown, tan"),
    "blue": items("blue, blue, blue, blue, blue, navy"),
}
TINTS = items("light, dark, bright, pale, mostly")

NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}
ORDINALS = {1: ("first", "1st"), 2: ("second", "2nd"), 3: ("third", "3rd"), 4: ("fourth", "4th"), 5: ("fifth", "5th")}


def plural(name: str) -> str:
    irregular = {"knife": "knives", "shelf": "shelves", "loaf": "loaves", "mouse": "mice", "die": "dice"}
    if name in irregular:
        return irregular[name]
    if name.endswith(("s", "x", "ch", "sh", "ato")):
        return name + "es"
    return name[:-1] + "ies" if name.endswith("y") and name[-2] not in "aeiou" else name + "s"
