"""What makes an error bound true: precise residuals, exact policy iteration, and the graph searches of gamma 1."""
