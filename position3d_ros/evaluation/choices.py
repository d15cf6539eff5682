"""The command line offers these choices too, so they live in a module that imports nothing."""

FRAME_FORMS = ("organised", "shuffled", "fused")  # of a camera's frame
FUSED_FORMS = ("keyframes", "bare")  # of a fused scene
FORMS = FRAME_FORMS + FUSED_FORMS
PARTS = ("all", "development", "held-out")  # of a benchmark's scenes
JITTER = 0.001  # m, the usual standard deviation of the noise that tests stability
