"""Pictures of states: text, pixels, and a window. Nothing here knows the dynamics."""
