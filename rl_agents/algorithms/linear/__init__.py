"""Function approximation: linear in given features, or by any regressor."""
