"""Small neural networks in float32, for compiled code."""
