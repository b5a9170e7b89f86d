"""The algorithms, by family. Each family's `base` has what its members share, and each other file is one algorithm."""
