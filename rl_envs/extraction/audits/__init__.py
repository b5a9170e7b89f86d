"""Hold a model against the env that it should describe."""
