"""Explore a simulator: find each state that it can reach, and each outcome there."""
