"""`Agent`, and all that trains one. Nothing here is about one family of algorithms.

To follow one call of `learn`, read `agent`, `train`, `run` and `loop`, in that order.
"""
