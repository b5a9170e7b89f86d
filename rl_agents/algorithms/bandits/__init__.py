"""Agents for bandits, where an action earns its reward and has no other effect."""
