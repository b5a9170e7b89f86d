"""Comparison experiments: agents x envs x seeds, stored run by run, with statistics and a report."""
