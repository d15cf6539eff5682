"""The command line offers these choices too, so they live in a module that imports nothing."""

FORMS = ("organised", "shuffled", "fused")  # of a camera's frame
PARTS = ("all", "development", "held-out")  # of a benchmark's scenes
