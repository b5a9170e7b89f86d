"""What a check has found, in words."""

import functools
import textwrap
import tomllib
from dataclasses import dataclass
from importlib import resources

from rl_agents.checking.rounds import DEFAULT_STEPS, Examination
from rl_agents.checking.symptoms import Symptom, notes_on
from rl_envs.rendering.text import printable

WIDTH = 100


@functools.cache
def causes() -> dict[str, str]:
    """Each cause's name, and what to look for in the code."""
    return tomllib.loads(resources.files(__package__).joinpath("causes.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Finding:
    """One thing that is amiss.

    Args:
        evidence: What was seen.
        causes: The likely causes, the likeliest first, each with what to look for in the code.
        probe: The problem on which it was seen; `probe_env` makes it.
        steps: The length of the run that showed it.
    """

    evidence: str
    causes: dict[str, str]
    probe: str
    steps: int

    @property
    def name(self) -> str:
        """The likeliest cause."""
        return next(iter(self.causes))


@dataclass(frozen=True)
class AgentCheck:
    """The result of `check_agent`. It is true only if every probe was passed.

    Args:
        findings: The likely bugs.
        undecided: What is still amiss, but may only need more steps.
        steps_to_try: The `total_timesteps` for the next check, if anything is undecided.
        notes: What limited the check, or is odd but may be meant.
    """

    findings: tuple[Finding, ...]
    undecided: tuple[Finding, ...]
    steps_to_try: int | None
    notes: tuple[str, ...]

    @property
    def problems(self) -> dict[str, str]:
        """Each likely bug's name, with the evidence and the causes in one line."""
        return {each.name: f"{each.evidence}; likely causes: {', '.join(each.causes)}" for each in self.findings}

    def __bool__(self) -> bool:
        return not (self.findings or self.undecided)

    def __repr__(self) -> str:
        parts = [_bug(each) for each in self.findings]
        parts += [_wrapped(f"Undecided: after {each.steps:,} steps, {each.evidence}.") for each in self.undecided]
        if self.undecided:
            suspects = ", ".join(dict.fromkeys(name for each in self.undecided for name in list(each.causes)[:2]))
            advice = f"It may only be slow: try a budget of {self.steps_to_try:_} (total_timesteps, or --steps)."
            parts[-1] += "\n" + _wrapped(f"{advice} If not, suspect: {suspects}.")
        notes = [_wrapped(f"Note: {note}") for note in self.notes]
        return "\n\n".join((parts or ["The agent passed every check."]) + notes)


def report_of(examination: Examination, steps: int) -> AgentCheck:
    def finding(symptom: Symptom) -> Finding:
        hints = {name: causes()[name] for name in symptom.causes}
        return Finding(symptom.evidence, hints, symptom.probe.name, examination.trials[symptom.probe].steps)

    undecided = tuple(map(finding, examination.undecided))
    longest = max(trial.job.steps for trial in examination.trials)
    steps_to_try = None if not undecided else DEFAULT_STEPS if steps < DEFAULT_STEPS else 4 * longest
    notes = () if examination.bugs else tuple(notes_on(examination.trials))
    return AgentCheck(tuple(map(finding, examination.bugs)), undecided, steps_to_try, notes)


def _bug(finding: Finding) -> str:
    lines = [f"Likely bug: {finding.name}", _wrapped(f"On the probe {finding.probe!r}, {finding.evidence}.", "  ")]
    for number, (name, hint) in enumerate(finding.causes.items(), 1):
        lines.append(_wrapped(f"{number}. {name[0].upper()}{name[1:]}. {hint}", "  ", "     "))
    return "\n".join(lines)


def _wrapped(text: str, first: str = "", others: str = "  ") -> str:
    return textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=others)
