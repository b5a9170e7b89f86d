"""Comparison experiments: agents x envs x seeds, stored run by run, with statistics and a report."""

from rl_agents.experiments.comparing import RunsFailed, compare, compare_file
from rl_agents.experiments.presets import preset
from rl_agents.experiments.results import Results, load_results

__all__ = ["Results", "RunsFailed", "compare", "compare_file", "load_results", "preset"]
