"""Where a run's steps come from.

The loop steps a `World`. There are three: `simulated` follows an env's model in compiled code, `stepped` calls any env
from Python, and `logged` reads a data set. `sources` chooses among them, and keeps the real env in line with the world.
"""
