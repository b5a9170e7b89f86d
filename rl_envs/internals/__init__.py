"""All that we use of other libraries' private names, in one module for each library.

A release that lacks such a name may cost speed or one feature, with a message. It must not break the import, or change
a result. What the compiler needs of numba is listed in `rl_agents.jit.internals`.
"""
