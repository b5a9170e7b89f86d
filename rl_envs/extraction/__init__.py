"""From an environment to its model: by reading a table that is known to be true, or by exploring a simulator."""
