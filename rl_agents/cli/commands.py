"""The subcommands. Each imports what only it needs, since pandas alone takes longer than solving a small env."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from rl_agents import planning
from rl_agents.cli.assignments import assigned
from rl_agents.cli.envs import named_env
from rl_agents.cli.solve_command import check_animation, show_solution, write_animation
from rl_agents.experiments.registry import known_agents
from rl_agents.planning.objectives import CRITERIA, objective_of
from rl_agents.planning.solving import model_for
from rl_envs import tabulate
from rl_envs.registration import ENVIRONMENTS
from rl_envs.rendering.text import printable
from rl_envs.utils.arguments import check_name

app = typer.Typer(
    help="Reinforcement learning with the answer key.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Statistic = Annotated[str, typer.Option(metavar="mean|iqm|median", help="How to sum up the seeds.")]
Criterion = Annotated[str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(CRITERIA)}.")]


def _repeated(flag: str, metavar: str, explanation: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{explanation} May be repeated.")


Env = Annotated[str, typer.Argument(metavar="ID", help="Or module:Class, or a CSV file of transitions.")]
Options = Annotated[list[str] | None, _repeated("--option", "KEY=VALUE", "An option of the env; of a CSV file, start.")]
Ignored = Annotated[list[str] | None, _repeated("--ignore", "NAME", "An attribute that is no part of the state.")]
MaxStates = Annotated[int | None, typer.Option(help="Explore a simulator up to this many states.")]


@app.command()
def compare(
    file: Annotated[
        Path | None, typer.Argument(help="An experiment in TOML. Flags replace its top-level keys.")
    ] = None,
    env: Annotated[
        list[str] | None, _repeated("--env", "ID", "Or module:Class. By default the lecture maze and the 4x4 lake.")
    ] = None,
    agent: Annotated[
        list[str] | None, _repeated("--agent", "NAME", "Or module:Class. By default Q-learning, DQN and PPO.")
    ] = None,
    option: Annotated[list[str] | None, _repeated("--option", "[ENV:]KEY=VALUE", "An env's option.")] = None,
    setting: Annotated[list[str] | None, _repeated("--set", "[AGENT:]KEY=VALUE", "An agent's setting.")] = None,
    sweep: Annotated[list[str] | None, _repeated("--sweep", "[AGENT:]KEY=A,B", "Try each value of a setting.")] = None,
    seeds: Annotated[
        int | None, typer.Option(help="How many seeds, counted from 0.  [default: 5, or 100 with no --agent]")
    ] = None,
    steps: Annotated[float | None, typer.Option(metavar="INTEGER", help="Each run's budget.  [default: 20000]")] = None,
    gamma: Annotated[float | None, typer.Option(help="For training and scoring alike.  [default: 0.99]")] = None,
    horizon: Annotated[int | None, typer.Option(help="Score the return of this many steps.")] = None,
    criterion: Criterion = None,
    checkpoints: Annotated[int | None, typer.Option(help="Scores per run, after the start.  [default: 20]")] = None,
    real_steps: Annotated[
        bool, typer.Option("--real-steps", help="Train on a simulator itself, not on its faster twin.")
    ] = False,
    tune: Annotated[int | None, typer.Option(metavar="TRIALS", help="First tune each agent on each env.")] = None,
    out: Annotated[Path, typer.Option(help="Where runs and outputs are kept.")] = Path("results"),
    workers: Annotated[int | None, typer.Option(help="Local processes.  [default: one per core]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")] = None,
    statistic: Statistic = "mean",
) -> None:
    """Train agents on envs, and show how far each is from the optimum. Finished runs are not done again."""
    from rl_agents.experiments import comparison, spec
    from rl_agents.experiments.toml_files import read_file

    _check_statistic(statistic)
    data, text = read_file(file) if file else ({}, "")
    if file and (option or setting or sweep):
        raise ValueError("with a file, give options, settings and sweeps in the file")
    if env or not file:
        ids = env or list(spec.DEFAULTS["envs"])
        options = assigned("--option", option or [], ids)
        data["envs"] = [{"id": each, "options": options[each]} for each in ids]
    if agent or not file:
        entries = [{"name": each} for each in agent] if agent else spec.default_agents(seeds)
        names = [each["name"] for each in entries]
        settings, sweeps = (
            assigned("--set", setting or [], names),
            assigned("--sweep", sweep or [], names, as_list=True),
        )
        data["agents"] = [
            each | {"settings": settings[each["name"]], "sweep": sweeps[each["name"]]} for each in entries
        ]
    given: dict[str, Any] = {
        "seeds": seeds,
        "total_timesteps": steps,
        "gamma": gamma,
        "checkpoints": checkpoints,
        "tune": tune,
    }
    given |= {"horizon": horizon, "criterion": criterion, "real_steps": real_steps or None}
    data |= {key: value for key, value in given.items() if value is not None}
    command = shlex.join(["exact-rl", *sys.argv[1:]]) + (f"\n\n# {file}\n{text}" if file else "")
    try:
        results = comparison.run(
            data, command, file, out=out, workers=workers, scheduler=scheduler, statistic=statistic
        )
    except comparison.RunsFailed as error:
        _show(error.results, statistic)
        _fail(error)
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept, and the same command does the rest.", file=sys.stderr)
        raise
    _show(results, statistic)


@app.command()
def report(folder: Path, statistic: Statistic = "mean") -> None:
    """Rebuild the table, results.csv, curves.png and report.html from the runs in a folder."""
    from rl_agents.experiments.results import load_results

    _check_statistic(statistic)
    results = load_results(folder)
    results.write_outputs(statistic)
    _show(results, statistic)


@app.command()
def solve(
    env: Env,
    gamma: Annotated[float | None, typer.Option(help="[default: 0.99, or 1 with a horizon]")] = None,
    tol: Annotated[float | None, typer.Option(help="The largest error allowed.  [default: 1e-8]")] = None,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(planning.METHODS)}.")] = "auto",
    horizon: Annotated[int | None, typer.Option(help="Maximise the return of this many steps.")] = None,
    criterion: Criterion = None,
    temperature: Annotated[float | None, typer.Option(help="Also pay this much times the entropy.")] = None,
    hardness: Annotated[bool, typer.Option("--hardness", help="Also show what makes it hard to learn.")] = False,
    sweeps: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after N sweeps, or steps of policy iteration.")
    ] = None,
    animate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the sweeps as a .gif or an .html page.")
    ] = None,
    option: Options = None,
    ignore: Ignored = None,
    max_states: MaxStates = None,
) -> None:
    """Show an env's optimal values, and all its optimal actions."""
    objective = objective_of(gamma, horizon, criterion)
    if animate is not None:
        check_animation(animate, objective, method, temperature)
    model = model_for(named_env(env, option or []), objective, ignore or [], max_states)
    show_solution(env, model, objective, hardness, tol=tol, method=method, temperature=temperature, sweeps=sweeps)
    if animate is not None:
        write_animation(animate, model, objective, method, sweeps)


@app.command()
def play(
    env: Env,
    gamma: Annotated[
        float | None, typer.Option(help="The discount by which moves are judged.  [default: 0.99]")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the env's luck.  [default: a new one each time]")] = None,
    option: Options = None,
    ignore: Ignored = None,
    max_states: MaxStates = None,
) -> None:
    """Play an episode, with the arrow keys or with actions from a pipe, and see what each move costs."""
    from rl_agents.cli import play_command

    objective, made = objective_of(gamma), named_env(env, option or [])
    twin = tabulate(made, ignore=ignore or [], max_states=max_states)
    play_command.play(env, play_command.Game(made, twin, objective, seed))


@app.command()
def evaluate(
    env: Env,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="An agent's .zip, or a table: .npy, .json, CSV or text.")
    ],
    gamma: Annotated[
        float | None, typer.Option(help="[default: the agent's own, or 0.99, or 1 with a horizon]")
    ] = None,
    horizon: Annotated[int | None, typer.Option(help="Score the return of this many steps.")] = None,
    criterion: Criterion = None,
    deterministic: Annotated[
        bool,
        typer.Option("--deterministic/--stochastic", help="Score an agent's greedy policy, or the one it samples."),
    ] = True,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="Also show the decisions that cost the most.")] = False,
    q_values: Annotated[bool, typer.Option("--q-values", help="The table holds Q-values; take the highest.")] = False,
    by_number: Annotated[
        bool | None, typer.Option("--numbers/--names", help="What a table means, where names are numbers too.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Or module:Class. By default the file tells the class.")
    ] = None,
    option: Options = None,
    ignore: Ignored = None,
    max_states: MaxStates = None,
) -> None:
    """Score a saved agent or a policy table. SB3's files hold pickles, which run code: give only those you trust."""
    from rl_agents.cli import evaluate_command

    objective_of(gamma, horizon, criterion)  # to refuse bad ones before the work
    if not file.exists() and Path(f"{file}.zip").is_file():  # `save` adds the suffix
        file = Path(f"{file}.zip")
    is_agent = agent is not None or evaluate_command.is_agent_file(file)
    if is_agent and (q_values or by_number is not None):
        raise ValueError("--q-values, --names and --numbers are for a table, not for a saved agent")
    made, exploring = named_env(env, option or []), {"ignore": ignore or [], "max_states": max_states}
    if is_agent:
        policy, scored_on = evaluate_command.saved_agent(file, agent, made, exploring)
    else:
        policy, scored_on = evaluate_command.saved_table(file, made, exploring, q_values, by_number)
    terms = {"gamma": gamma, "horizon": horizon, "criterion": criterion}
    evaluate_command.show_score(file, env, policy, scored_on, terms, deterministic, diagnose)


@app.command()
def check(
    name: Annotated[
        str, typer.Argument(metavar="MODULE:NAME", help="A function that trains, an agent's class, or an agent's name.")
    ],
    observation: Annotated[
        str, typer.Option(metavar="discrete|one_hot", help="State numbers, or flat vectors.")
    ] = "discrete",
    steps: Annotated[float, typer.Option(metavar="INTEGER", help="The budget of one training run.")] = 20_000,
    seed: Annotated[int, typer.Option(help="Of the first run.")] = 0,
    setting: Annotated[list[str] | None, _repeated("--set", "KEY=VALUE", "A further keyword for it.")] = None,
    allow: Annotated[list[str] | None, _repeated("--allow", "PROBLEM", "A problem that is meant.")] = None,
    workers: Annotated[int | None, typer.Option(help="Local processes.  [default: one per core]")] = None,
) -> None:
    """Look for bugs in training code. Exit status: 0 passed, 1 likely bugs, 2 not checked, 3 undecided."""
    from rl_agents.cli.check_command import run_check

    how = {"observation": observation, "total_timesteps": steps, "seed": seed, "allow": allow or (), "workers": workers}
    raise typer.Exit(run_check(name, setting or [], how))


@app.command(name="list")
def list_names() -> None:
    """List the envs and the agents."""
    envs = {name: entry.summary for name, entry in ENVIRONMENTS.items()}
    for title, rows in (
        ("Envs (any other Gymnasium id works too)", envs),
        ("\nAgents (or module:Class)", known_agents()),
    ):
        print(title, *(printable(f"  {name:26}{about}") for name, about in rows.items()), sep="\n")


def main() -> None:
    sys.path.append(os.getcwd())  # for `module:Class`; last, so that no file here shadows a package
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (ValueError, ImportError, OSError, MemoryError) as error:
        _fail(error)


def _fail(error: Exception) -> NoReturn:
    sys.exit("\n".join(map(printable, f"error: {error}".splitlines())))


def _check_statistic(statistic: str) -> None:
    from rl_agents.evaluation.intervals import STATISTICS

    check_name("statistic", statistic, STATISTICS)


def _show(results: Any, statistic: str) -> None:
    from rich.console import Console

    from rl_agents.experiments import tables

    console = Console()
    tables.show(results, console if console.is_terminal else Console(width=120), statistic)
    print(printable(f"Wrote results.csv, report.html and the curves, as PNG, PDF and SVG, in {results.store.path}"))
