"""Prove which of an env's attributes are only bookkeeping, and which count its steps, by tracing their use."""
