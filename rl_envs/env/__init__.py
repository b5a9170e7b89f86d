"""Environments that sample from a model, and the way back from an environment to its model."""
