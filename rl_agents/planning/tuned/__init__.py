"""The fast path of `method="auto"`. It only proposes values, whose error `proving` then bounds.

`modified_policy_iteration` picks a method from the model's topology, `layout` packs the model for it, and `kernels` has
the compiled loops.
"""
