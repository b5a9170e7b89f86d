"""Policy gradients with a table of logits."""
