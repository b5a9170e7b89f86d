"""What the loop steps: envs that are stepped from Python, or compiled copies of those that we know."""
