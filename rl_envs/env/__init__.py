"""Environments that sample from a model, and what is known about the wrappers around an environment."""
