"""The user's real envs: stepping them, recognising those that only follow a model, and putting them back in place."""
