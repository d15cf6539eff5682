"""This table says how long everyday things get. It is model-written, and leaves out whatever comes in any size."""

# The longest side of a large one, in metres.
_NOUNS = {
    0.05: """
        coin, ring, die, screw, washer, nut
    """,
    0.09: """
        egg, strawberry, lime, plum, key
    """,
    0.13: """
        apple, orange, lemon, peach, tomato, onion, tennis ball, baseball, tuna can, pill bottle, muffin, doughnut,
        cookie, eraser, lighter, vial, plug, mouse
    """,
    0.18: """
        mug, cup, coffee mug, tea cup, paper cup, soda can, beer can, jam jar, pear, mango, avocado, potato, pepper,
        bagel, salt shaker, juice box, light bulb, wallet, tape measure, marker, pen, beaker, webcam, sponge,
        playing cards, sticky notes, rubber frog, iphone, red bull, nutella, jell-o, kit-kat, tylenol, aspirin,
        vitamins, matches, tuna, yoghurt, butter
    """,
    0.25: """
        can, tumbler, wine glass, soup bowl, saucer, measuring cup, banana, croissant, sandwich, candy bar,
        chocolate bar, fork, pencil, sharpie, toothbrush, toothpaste, razor, comb, stapler, calculator, remote,
        remote control, game controller, hard drive, alarm clock, watch, glasses, tweezers, syringe, test tube,
        peeler, can opener, bottle opener, tea box, jam, honey, peanut butter, mustard, mayonnaise, tabasco,
        sunscreen, glue, soup, keys, card
    """,
    0.35: """
        bowl, plate, jar, tin, bottle, water bottle, wine bottle, beer bottle, spray bottle, flask, teapot, kettle,
        jug, pitcher, spoon, knife, whisk, grater, funnel, pepper mill, lunch box, milk carton, egg carton,
        cereal box, tissue box, carrot, cucumber, pineapple, melon, screwdriver, pliers, scissors, chisel, drill,
        glue gun, paint brush, hair brush, hair dryer, headphones, phone, tablet, camera, notebook, book, football,
        shoe, glove, hole punch, torch, coke, pepsi, sprite, fanta, pringles, oreos, windex, ketchup, shampoo,
        lotion, soap, bleach, olive oil, vinegar, soy sauce, crackers, biscuits, cereal, sugar, milk, juice,
        hand sanitizer, soda, beer
    """,
    0.5: """
        hammer, wrench, clamp, ladle, spatula, tongs, rolling pin, colander, frying pan, pan, toaster, blender,
        cutting board, shoe box, pizza box, laptop, binder, folder, magazine, envelope, helmet, hat, loaf, dish,
        ruler, canister, packet, candle
    """,
    0.8: """
        microwave, tray, bucket, backpack, purse, stool, printer, vase, pot, flower pot, nightstand, saw, cushion,
        basket
    """,
    1.3: """
        chair, office chair, armchair, toilet, trash can, suitcase, monitor, pillow, oven
    """,
}
LENGTHS = {noun.strip(): length for length, nouns in _NOUNS.items() for noun in nouns.split(",")}
