"""`make stress` runs these trials on the real node, over loopback.

Each returns its metrics, and whether it `passed`.
"""
