"""These tables hold the templates of generated sentences, and the words for relations."""

from position3d_ros.data.generator.language.vocabulary import items

# In a frame, @ stands for the noun phrase.
ORDERS = items("""
pick up @, pick up @, pick @, grab @, take @, get @, fetch @, find @, lift @, grasp @, bring me @, give me @, hand me @
pass me @, get me @, show me @, point to @, point at @, locate @, move @, remove @, select @, choose @, look for @
go get @, reach for @, hold @, take out @, put away @, throw away @, clear away @, pick @ up, hand @ over, take @ away
bring @ here, bring @ to me, put @ away, throw @ out, give @ to him, take @ to the kitchen, move @ out of the way
bring @ to the dishwasher, carry @ over to my room, wash @, open @, pack @, collect @, dig out @, tidy up @, go for @
""")
QUESTIONS = items("""
can you @?, could you @?, would you @?, can you @, could you please @?, will you @?, would you be so kind as to @?
please @, please @., @ please, I want you to @, I'd like you to @., try to @, now @, just @, go ahead and @, let's @
""")
STATEMENTS = items("""
I need @, I want @, I'd like @., where is @?, where's @, can I have @?, may I have @?, I'm looking for @., it is @.
it's @, this is @., I mean @, do you see @?, have you seen @?, which is @?, is there @?, I could use @., how about @?
would you mind getting @?, do you mind handing me @?, time for @, we are out of time so get @, the recipe calls for @.
my salad needs @., she asked for @, I can't reach @., what I want is @, help me find @, I dropped @
""")
ERRANDS = items("my # needs @, I need @ for my #, @ for the #, bring @ for her #, our # could use @, take @ to the #")
DELIVERIES = items("""
put @ in the #, put @ on the #, place @ on top of the #, drop @ into the #, move @ next to the #, stack @ on the #
put @ into my #, place @ beside the #, pick up @ and put it in the #, take @ and set it on the #, pour @ into the #
""")
PROHIBITIONS = items("""
don't pick up @, do not touch @, don't take @, leave @, leave @ alone, never grab @, not @, no not @, avoid @, ignore @
don't move @, I don't want @, I do not need @, forget @, stay away from @, do not get @, keep off @, skip @
""")
SMALL_TALK = items("""
hello, hi there, good morning, goodbye, stop, stop moving, wait, hold on, cancel, abort, never mind, no, yes, okay
thank you, thanks a lot, that's all, that will be all, well done, go home, come here, turn left, move back, slow down
how are you?, who are you?, what day is it?, are you there?, is it raining?, nothing, do nothing, I am done, sorry
it is getting late, we are finished, tell me a joke, testing one two, hmm, uh, let me think, look up, open your gripper
""")
OPENERS = items("hey robot, ok, robot, hi, um, right, so, next, sorry, excuse me, alright, I'm hungry, I am thirsty")
CLOSERS = items("""
please, please, thanks, thank you, pls, for me, now, right now, right away, if you can, quickly, carefully, will you
for my lunch, for the kids, for my coffee, so I can start, over there, when you're ready, that one
""")
FOLLOW_UPS = items(
    "Get it, Take it, Pick it up, Grab that, Bring it here, That one, I want that, Hand it over, Lift it off"
)

# In a relation, @ stands for the anchor.
RELATIONS = {
    "left": items("""left of @, left of @, to the left of @, to the left of @, on the left of @, on the left side of @
        just left of @, directly to the left of @, at the left of @, on the left-hand side of @, left from @
        with @ on its right, that has @ to its right, immediately to the left of @"""),
    "right": items("""right of @, right of @, to the right of @, to the right of @, on the right of @, just right of @
        on the right side of @, directly to the right of @, at the right of @, on the right-hand side of @
        with @ on its left, that has @ to its left, immediately to the right of @"""),
    "front": items("""in front of @, in front of @, in front of @, just in front of @, right in front of @, before @
        directly in front of @, infront of @, on this side of @, with @ behind it, nearer to me than @"""),
    "behind": items("""behind @, behind @, behind @, just behind @, right behind @, directly behind @
        in back of @, at the back of @, on the back of @, beyond @, on the far side of @, with @ in front of it
        partly hidden behind @, past @"""),
    "near": items("""next to @, next to @, next to @, beside @, near @, by @, close to @, right next to @, alongside @
        adjacent to @, right beside @, right by @, up against @, touching @, near @, near @, near to @, at @
        directly next to @, to the side of @, closeby @, nearby @, very close to @, along @, against @, around @"""),
    "far": items("far from @, far away from @, away from @, a long way from @"),
    "on": items("""on @, on @, on top of @, on top of @, atop @, on @, on the top of @, resting on @, stacked on @
        upon @, placed on @, standing on @, lying on @, sitting on top of @, supported by @, balanced on @"""),
    "under": items("""under @, under @, below @, beneath @, underneath @, directly under @, right below @, under @
        tucked under @, down below @, just underneath @, lower than @"""),
    "above": items("""above @, above @, above @, over @, over @, hanging above @, hanging over @, directly above @
        right above @, up above @, mounted above @, higher than @"""),
    "carries": items("""holding up @, supporting @, that supports @, that @ is standing on, that @ is on, covered by @
        holding @, with @, with @, that @ sits on, that has @"""),
    "same wall": items("on the same wall as @, on the wall with @, along the same wall as @, on the same side as @"),
    "opposite": items("""opposite @, across from @, across the room from @, opposite of @, facing @, facing @
        on the wall opposite @, on the other side of the room from @, on the opposite wall from @"""),
    "inside": items("in @, in @, inside @, inside @, inside of @, within @"),
    "holds": items("with @ in it, holding @, containing @, that has @ inside, that contains @"),
    "closest": items("""closest to @, closest to @, nearest to @, nearest @, closer to @, nearer to @
        closest to @, closer to @, most near @, closet to @"""),
    "farthest": items("""farthest from @, furthest from @, farthest away from @, further from @
        most distant from @, farther from @, furthest away from @, farthest from @, further away from @"""),
}
LOOSE_DISTANCES = {
    "closest": items("near @, near @, close to @, close to @, next to @, beside @, by @, toward @"),
    "farthest": items("far from @, far away from @, away from @"),
}
NTH_NEAREST = items("# closest to @, # nearest to @, # from @, # away from @, # counting from @")
# The same relations from the anchor's side: these follow "with", "has" or "there is".
INVERSES = {
    "left": items("@ on its right, @ to its right, @ to the right of it, @ on the right side of it"),
    "right": items("@ on its left, @ to its left, @ to the left of it, @ on the left side of it"),
    "front": items("@ behind it, @ right behind it, @ at its back"),
    "behind": items("@ in front of it, @ in front, @ facing it, @ before it"),
    "near": items(
        "@, @ around it, @ next to it, @ next to it, @ beside it, @ near it, @ by it, @ nearby, @ close to it, @ at it"
    ),
    "on": items("@ under it, @ beneath it, @ below it"),
    "above": items("@ under it, @ below it, @ underneath it, @ beneath it, @ underneath"),
    "under": items("@ above it, @ over it, @ hanging above it, @ directly above"),
    "carries": items("@ on it, @ on it, @ on it, @ on top, @ on top of it, @ sitting on it, @ lying on it, @ on them"),
    "holds": items("@ in it, @ inside, @ inside it, @ inside of it"),
}
BETWEEN = items("between, between, between, in between, halfway between, in the middle of, in the center of, inbetween")
LINKS = items("""
that is, that's, which is, sitting, located, placed, standing, lying, you see, thats, that is, that is, which is
that are, positioned, situated, found, kept
""")

# For each scale: adjectives, and phrases that follow the noun.
EXTREMES = {
    "left": (
        items("leftmost, leftmost, left, left-most, left-hand, far left"),
        items("""on the left, on the left, furthest left, farthest to the left, on the far left, at the left end
            to my left, to the left, on the left side, on your left, on the left hand side, left
            all the way to the left, to your left"""),
    ),
    "right": (
        items("rightmost, rightmost, right, right-most, right-hand, far right"),
        items("""on the right, on the right, furthest right, farthest to the right, on the far right
            at the right end, to my right, to the right, on the right side, on your right, on the right hand side
            right, all the way to the right, to your right"""),
    ),
    "near": (
        items("nearest, nearest, closest, closest, front, nearer, closer, frontmost, near"),
        items("""closest to me, nearest to me, closest to the camera, nearest the camera
        nearest to the camera, in front
            closest to you, nearest you, at the front, in the front, closest to the robot, in the foreground
            closest"""),
    ),
    "far": (
        items("farthest, furthest, back, rear, far, farther, further, most distant, rearmost"),
        items("""farthest from me, furthest from me, farthest from the camera, furthest from the camera, at the back
            furthest away, farthest away, in the back, furthest back, farthest from you, in the background"""),
    ),
    "top": (
        items("top, topmost, highest, upper, uppermost, higher"),
        items("""on top, at the top, highest up, on top of the stack, at the top of the pile, on top of the others
            higher up, up high, closest to the ceiling"""),
    ),
    "bottom": (
        items("bottom, lowest, lower, bottommost"),
        items("""at the bottom, on the bottom, lowest down, at the bottom of the stack, under the others
            at the base, closest to the floor, lower to the ground"""),
    ),
    "tall": (
        items("tallest, tallest, taller, tall"),
        items("that is tallest, that stands tallest, that is taller, that is taller than the other, that is tall"),
    ),
    "short": (
        items("shortest, shortest, shorter, short, flattest"),
        items("that is shortest, that is shorter, that is the shorter of the two"),
    ),
    "big": (
        items("biggest, largest, bigger, larger, big, large, huge"),
        items("""that is biggest, that is the largest, that is bigger, that is larger than the other one
            that is the larger of the two"""),
    ),
    "small": (
        items("smallest, smallest, smaller, small, little, tiny"),
        items("that is smallest, that is smaller, that is the smaller of the two, that is smaller than the others"),
    ),
    "long": (items("longest, longer, long"), items("that is longest, that is longer")),
    "wide": (items("widest, wider, wide, broad"), items("that is widest, that is wider")),
    "narrow": (items("narrow, narrower, narrowest, thin, thinner, skinny, slim"), items("that is narrower")),
    "dark": (items("darker, darkest, dark, dark colored"), items("that is darker, that is darkest")),
    "light": (items("lighter, lightest, light colored, paler, brighter"), items("that is lighter in color")),
    **{
        f"{depth} {side}": (
            [f"{depth} {side}", f"{depth}-{side}", f"{side} {depth}"],
            [f"{at} the {depth} {side}" for at in ("at", "in", "on")] + [f"in the {other} {side} corner"],
        )
        for depth, other in (("front", "near"), ("back", "far"))
        for side in ("left", "right")
    },
    "middle": (
        items("middle, middle, central, centre, center"),
        items("""in the middle, in the centre, in the center, in the middle of the others, between the other two
            in the middle of the row"""),
    ),
}
COUNTED_FROM = {
    "left": items("from the left, from the left, from left, counting from the left, from left to right"),
    "right": items("from the right, from the right, from right, counting from the right, from right to left"),
    "near": items("from the front, from me, from the camera, starting from the nearest, from front to back"),
    "far": items("from the back, from the rear, starting from the farthest"),
    "top": items("from the top, from the top of the pile, from the top of the stack, counting down"),
    "bottom": items("from the bottom, from the bottom of the pile, from the bottom of the stack, counting up"),
}
ROWS = {
    True: items("in the front row, of the front row, in the nearest row, in the first row, at the front"),
    False: items("in the back row, of the back row, in the rear row, in the far row, at the back"),
}
POSES = {
    "lying": items("lying down, lying on its side, on its side, lying flat, knocked over, tipped over, laid flat"),
    "standing": items("standing up, standing, upright, standing upright, standing on end"),
}
POSE_ADJECTIVES = {
    "lying": items("fallen, lying, toppled, horizontal"),
    "standing": items("upright, standing, vertical"),
}
LACKS = items("without a, without the, with no, that has no, that doesn't have a, that does not have the, that lacks a")
STACKS = items("in the stack, in the pile, of the stack, of the pile, in the heap, in the column, in that tower")
NEGATIONS = items("that is not, that isn't, that's not, which is not, thats not, not")
EXCEPTIONS = items("but not, that is not, that isn't, that's not, other than, except, not, apart from")
OUTLINES = {True: items("long, rectangular, oblong, oval"), False: items("square, round, round, circular")}
ALONE = items("""by itself, all by itself, alone, on its own, away from the others, apart from the rest, off by itself
    not next to any others, separate from the group, farthest from the others""")
AT_THE_END = items("at the end, on the end, at the end of the row, last in the row, on the outside")
PLACES = {
    "corner": items(
        "in the corner, in the corner, in the corner of the room, in a corner, in the far corner, near the corner"
    ),
    "wall": items("against the wall, next to the wall, by the wall, along the wall, up against a wall, near the wall"),
    "middle": items("in the middle of the room, in the center of the room, in the centre of the room, out in the open"),
    "hung": items("on the wall, hanging on the wall, mounted on the wall, wall mounted, hanging up, up on the wall"),
    "floor": items("on the floor, on the floor, on the ground, sitting on the floor, down on the ground"),
}
LANDMARKS = {
    "corner": items("the corner, the corner of the room"),
    "wall": items("the wall, a wall"),
    "middle": items("the middle of the room, the center of the room, the center"),
}
AREAS = {
    "kitchen": items("stove, refrigerator, kitchen cabinet, dishwasher, microwave, oven, fridge"),
    "bathroom": items("toilet, bathtub, shower, bathroom vanity, shower curtain"),
    "bedroom": items("bed, nightstand"),
    "living room": items("couch, sofa, coffee table"),
}

# Where a sentence is seen from; @ stands for the landmark.
FACING = items("""
facing @, facing @, facing @, when facing @, when facing @, if you face @, if you are facing @, while facing @, face @
looking at @, when looking at @, if you are looking at @, as you look at @, standing in front of @, looking toward @
facing the front of @, looking at the front of @, standing at the foot of @, from the foot of @, if facing @
with @ in front of you, when you stand facing @, as you face @, turn towards @, if you look at @, staring at @
""")
FROM = items("""
with your back to @, with @ behind you, standing at @, facing away from @, from @, as seen from @, looking out from @
if you are sitting on @, sitting at @, from the point of view of @, if your back is to @, if you were lying in @
""")
ENTERING = items("""
entering through @, coming in from @, as you walk in @, when you come through @, standing in @, if you enter from @
entering the room, when you enter the room, as you walk in, upon entering, walking into the room, from the entrance
""")
FACING_THEM = items("""
facing the @, when facing the @, looking at the @, if you face the @, when facing them, as you look at them
standing in front of the @, facing the wall with the @, when looking at the @
""")
OWN_VIEWS = items("from here, from where you stand, as you see it, from the camera's view, from your point of view")
FAR_SIDE = items("from the other side, seen from the opposite side, from across the table, as seen from behind")

# The parts of a description.
POINTING = items("""
@, @, choose @, select @, find @, pick @, it is @, it's @, this is @, you want @, look for @, @ is the one, I am @
@ is the one you want, the answer is @, the target is @, you are looking for @, the correct one is @, click on @
the one you need is @, go to @, @ is correct, we want @, please select @, its @, the object is @, I mean @
""")
SUBJECTS = items("""
the @, the @, the @, this @, this @, a @, @, the correct @, the @ you want, the @ I mean, the target @, your @
the @ you are looking for, the @ in question, the desired @, the @ we need, that @
""")
COPULAS = items("""
is, is, is, is, is, is, is, is, is located, is placed, is sitting, sits, stands, is positioned, can be found, will be
should be, is the one, is the one that is, are, is situated, is standing, lies
""")
FRONTED = items("@ is a @, @ there is a @, @ you will find the @, @ sits a @, @ stands the @")
INTRODUCTIONS = items(
    "this is a @, this is a @, there is a @, there is a @, it is a @, a @, the @, find the @, look for a @"
)
THERE_ARE = [
    "there are # @. ",
    "of the # @, ",
    "you will see # @. ",
    "out of the # @ ",
    "find the # @. ",
    "among the @, ",
]
FOILS = items("not the one @, it is not the one @, the other one is @, ignore the one @, don't pick the one @")
ASIDES = items("""
has four legs, has a curved back, is made of wood, is rectangular in shape, has no arms, looks new, is closed, is open
has wheels, is empty, has a handle, is easy to spot, has a smooth surface, is turned off, has a pattern, is quite heavy
is pushed in, is used every day, has drawers, is a bit messy, faces the room, is square, is round, has some stuff on it
""")
