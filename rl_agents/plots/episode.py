"""`replay`: one episode as an animation."""

import re
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from rl_agents.adapters import Policy, objective_for
from rl_agents.adapters.dispatch import check_is_agent
from rl_agents.adapters.isolation import borrowed_agent, borrowed_env
from rl_agents.evaluation.scored_env import ScoredEnv
from rl_agents.plots.cells import ValueCells
from rl_agents.plots.colours import colour_scale
from rl_agents.plots.grid import figure_size
from rl_agents.plots.layout import layout_of
from rl_agents.plots.movie import DPI, MAX_FRAMES, Movie, MovieFigure, check_fps
from rl_agents.plots.sources import env_for
from rl_agents.plots.style import INK, PALETTE
from rl_envs import MDP, NoExactModel
from rl_envs.env.layers import MaskReader
from rl_envs.rendering.text import printable
from rl_envs.utils.arguments import check_count
from rl_envs.utils.spaces import copy_of

STEPS = 200  # for an env with no time limit
MAX_SIDE, MIN_WIDTH = 480, 5.5  # of the picture, in pixels; of the figure, in inches, for its caption
COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")


class ReplayFrame(NamedTuple):
    caption: str
    observation: Any
    picture: Any  # text; the size and the packed pixels of an image; or None


def replay(
    agent: Any,
    env: Any = None,
    *,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    fps: float | None = None,
) -> Movie:
    """Play one episode, and show each step with its action and reward. The agent and the env are left as they were.

    Args:
        agent: Anything that `evaluate` takes.
        env: An env, its id or an `MDP`; by default the agent's own. It needs no `render_mode`. One that cannot render
            is drawn from its model.
        seed: For `env.reset`, and for the agent's random choices.
        deterministic: False lets the agent explore.
        max_steps: Stop here if the episode has not ended; at most 500. By default the env's time limit, or else 200.
        fps: Frames per second; by default the env's `render_fps`, or else 4.
    """
    check_is_agent(agent)
    seed, scored_env = check_count("seed", seed, 0), ScoredEnv(env_for(agent, env))
    horizon = objective_for(agent).horizon
    fps = min(scored_env.env.metadata.get("render_fps") or 4, 50) if fps is None else check_fps(fps)
    try:
        mdp, refusal = scored_env.model.mdp, None
    except NoExactModel as error:
        mdp, refusal = None, error
    steps = min(horizon or scored_env.time_limit or STEPS, MAX_FRAMES)
    steps = steps if max_steps is None else check_count("max_steps", max_steps, 1, MAX_FRAMES)
    policy = scored_env.policy(agent, deterministic, mdp, horizon)
    with borrowed_agent(policy, seed), borrowed_env(scored_env.env, seed) as (loan, _):
        loan.limit_time(True)
        frames = _play(policy, scored_env.env, mdp, seed, steps)
    policy.check_was_consulted()
    pictures = [each.picture for each in frames]
    if all(isinstance(each, tuple) for each in pictures):
        figure, show = _images(pictures)
    elif all(isinstance(each, str) for each in pictures):
        figure, show = _texts(pictures)
    elif mdp is not None:
        figure, show = _states(mdp, [each.observation for each in frames])
    else:
        raise ValueError(f'this env renders neither "rgb_array" nor "ansi", and has no model to draw: {refusal}')
    return Movie(figure, show, [each.caption for each in frames], fps)


def _play(policy: Policy, env: Any, mdp: MDP | None, seed: int, steps: int) -> list[ReplayFrame]:
    render, masks = _renderer(env), MaskReader(env, policy.reads_info)
    rng, memories, episode_return = np.random.default_rng(seed).spawn(1)[0], [None], 0.0
    observation, info = env.reset(seed=seed)
    frames = [ReplayFrame("Start\nreturn 0", copy_of(observation), render())]
    for step in range(1, steps + 1):
        (action,) = policy.act([observation], [masks(info)], memories, rng, step == 1)
        observation, reward, terminated, truncated, info = env.step(action)
        episode_return += float(reward)
        ending = "ended" if terminated else "cut off" if truncated else "stopped" if step == steps else ""
        caption = f"Step {step}: {_name_of(action, mdp)}, reward {float(reward):.4g}\nreturn {episode_return:.6g}"
        frames.append(ReplayFrame(caption + f" ({ending})" * bool(ending), copy_of(observation), render()))
        if ending:
            break
    return frames


def _name_of(action: Any, mdp: MDP | None) -> str:
    if mdp is not None and (mdp.action_labels or mdp.actions.is_composite):
        return printable(mdp.action_names[mdp.actions.number_of(action)])[:40]
    return "action " + np.array2string(np.asarray(action), precision=2, threshold=4, edgeitems=2)


def _renderer(env: Any) -> Callable[[], Any]:
    """A function that renders the env as pixels or else as text, whatever its `render_mode`; or gives None."""
    modes = [mode for mode in ("rgb_array", "ansi") if mode in (env.render_mode, *env.metadata.get("render_modes", ()))]

    def render() -> Any:
        while modes:
            is_own = env.render_mode == modes[0]  # then its wrappers may add to the picture
            before, env.unwrapped.render_mode = env.unwrapped.render_mode, modes[0]
            try:
                picture = (env if is_own else env.unwrapped).render()
            except (gym.error.DependencyNotInstalled, NotImplementedError):
                picture = None
            finally:
                env.unwrapped.render_mode = before
            if picture is not None:
                return _packed(picture) if modes[0] == "rgb_array" else getattr(picture, "getvalue", picture.__str__)()
            del modes[0]
        return None

    return render


def _packed(pixels: Any) -> tuple[tuple[int, int], bytes]:
    """A frame, shrunk and compressed, since hundreds of raw ones would fill the memory."""
    image = Image.fromarray(np.asarray(pixels).astype(np.uint8)).convert("RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.BOX)
    return image.size, zlib.compress(image.tobytes(), 1)


def _images(pictures: list[Any]) -> tuple[MovieFigure, Callable[[int], Any]]:
    def unpacked(at: int) -> np.ndarray:
        size, data = pictures[at]
        return np.asarray(Image.frombytes("RGB", size, zlib.decompress(data)))

    width, height = np.array(pictures[0][0]) * MAX_SIDE / max(pictures[0][0]) / DPI
    figure = MovieFigure(max(width, MIN_WIDTH), height + 0.2)
    ax = figure.add_subplot()
    ax.set_axis_off()
    image = ax.imshow(unpacked(0), interpolation="nearest")
    return figure, lambda at: image.set_data(unpacked(at))


def _texts(pictures: list[str]) -> tuple[MovieFigure, Callable[[int], Any]]:
    pages = [[printable(line)[:120] for line in COLOUR_CODES.sub("", each).splitlines()[:60]] for each in pictures]
    columns, rows = max((len(line) for page in pages for line in page), default=0), max(map(len, pages))
    figure = MovieFigure(max(0.1 * columns + 0.4, MIN_WIDTH), 0.21 * rows + 0.5)
    ax = figure.add_subplot()
    ax.set_axis_off()
    text = ax.text(0, 1, "", family="monospace", fontsize=11, va="top", parse_math=False, in_layout=False)
    return figure, lambda at: text.set_text("\n".join(pages[at]))


def _states(mdp: MDP, observations: list[Any]) -> tuple[MovieFigure, Callable[[int], Any]]:
    """The path so far: through the cells of the model's picture or, if it has none, as state numbers over time."""
    observation_ids, path_ids = (
        mdp.observations.observation_ids,
        [mdp.observations.id_of(each) for each in observations],
    )
    state_of = dict(zip(observation_ids.tolist()[::-1], range(mdp.n_states - 1, -1, -1), strict=True))
    layout = layout_of(
        mdp, also=[state_of[observation_id] for observation_id in path_ids[-1:] if observation_id in state_of]
    )
    width, height = figure_size(layout)
    figure = MovieFigure(max(width, MIN_WIDTH), height + 0.2)
    ax = figure.add_subplot()
    if layout is None:
        path = np.array([(step, state_of.get(observation_id, np.nan)) for step, observation_id in enumerate(path_ids)])
        ax.set(xlabel="step", ylabel="state", xlim=(-0.5, len(path_ids) - 0.5), ylim=(-0.5, mdp.n_states - 0.5))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        ValueCells(ax, layout, colour_scale(np.empty(0)), numbers=False).show(np.full(mdp.n_states, np.nan))
        states, cells = (layout.states, layout.cells) if mdp.grid is None else [np.arange(mdp.grid.size)] * 2
        cell_of = dict(zip(observation_ids[states].tolist(), cells.tolist(), strict=True))
        path = np.array(
            [divmod(cell_of.get(observation_id, np.nan), layout.shape[1])[::-1] for observation_id in path_ids]
        )
    (trail,) = ax.plot([], [], ".-", color=PALETTE[0], alpha=0.6)
    (dot,) = ax.plot([], [], "o", color=PALETTE[1], markeredgecolor=INK, markersize=12, clip_on=False, in_layout=False)

    def show(at: int) -> None:
        trail.set_data(*path[: at + 1].T)
        dot.set_data(*path[at : at + 1].T)

    return figure, show
