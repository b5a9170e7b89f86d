"""Tabular prediction: learning Q of a given policy."""
