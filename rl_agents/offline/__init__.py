"""Logged steps: collecting them, their files and tables, and estimating a policy's value from them."""
