"""Compiling with numba. All code that touches numba's internals is in this folder.

- `decorators`: the decorators for functions of arrays. `interpreter` runs them in Python when that is quicker.
- `structs`: objects whose methods compile. `kernels` compiles a function of them; `user_code` prepares their code.
- `internals`: the private names that `cache`, `pipeline`, `struct_types` and `tiles` need. Those four are imported only
  if numba has them.
"""
