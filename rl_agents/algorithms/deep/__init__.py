"""Stable-Baselines3's algorithms on small networks, with no torch."""
