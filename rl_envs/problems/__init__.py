"""The problems. Each finite one is a `TabularEnv` whose `build` returns its model."""
