"""Agents that explore on purpose, by optimism or by posterior sampling."""
