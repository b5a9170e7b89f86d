"""The cart-pole's exact model, a pure function, and the finite tables that approximate it.

A state is (position, velocity, angle, angular velocity). Action 0 pushes left and 1 right.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_envs.model import MDP
from rl_envs.problems.discretise import Lattice, discretise
from rl_envs.utils.arguments import check_count

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH, FORCE, TIME_STEP = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
TRACK = 2.4
MAX_TILT = 12 * 2 * math.pi / 360
START_NOISE = 0.05
State = tuple[Any, Any, Any, Any]  # numbers, which numba can compile for, or an array for each coordinate


def physics(state: State, action: Any) -> State:
    """One Euler step. The order of operations fixes CartPole-v1's last bit."""
    position, velocity, angle, angular_velocity = state
    total_mass, pole_moment = POLE_MASS + CART_MASS, POLE_MASS * HALF_LENGTH
    cos, sin = np.cos(angle), np.sin(angle)
    push = ((action - 0.5) * (2 * FORCE) + pole_moment * (angular_velocity * angular_velocity) * sin) / total_mass
    angular_acceleration = (GRAVITY * sin - cos * push) / (
        HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cos * cos) / total_mass)
    )
    acceleration = push - pole_moment * angular_acceleration * cos / total_mass
    return (
        position + TIME_STEP * velocity,
        velocity + TIME_STEP * acceleration,
        angle + TIME_STEP * angular_velocity,
        angular_velocity + TIME_STEP * angular_acceleration,
    )


def advance(state: State, action: Any, hangs: bool) -> tuple[State, Any, Any]:
    """(next state, reward, terminated). Either task ends where the track does.

    Balancing pays 1 a step, and also ends at a tilt of 12 degrees. Swinging up pays (1 + cos angle) / 2 on the track.
    """
    position, velocity, angle, angular_velocity = physics(state, action)
    if hangs:
        reward = (np.abs(position) <= TRACK) * (1 + np.cos(wrapped(angle))) / 2
        return (position, velocity, wrapped(angle), angular_velocity), reward, np.abs(position) > TRACK
    has_ended = (np.abs(position) > TRACK) | (np.abs(angle) > MAX_TILT)
    return (position, velocity, angle, angular_velocity), 0.0 * has_ended + 1.0, has_ended


def first_angle(noise: Any, hangs: bool) -> Any:
    return wrapped(noise + math.pi) if hangs else noise


def wrapped(angle: Any) -> Any:
    return (angle + math.pi) % (2 * math.pi) - math.pi


@dataclass(frozen=True)
class Task:
    """A cart-pole task, with the default lattice of its finite table."""

    hangs: bool
    points: tuple[int, int, int, int]
    ranges: tuple[float, float, float, float]

    def dynamics(self, states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(next states, rewards, terminated), for one state or an (n, 4) batch."""
        after, rewards, terminated = advance(tuple(np.asarray(states, float).T), np.asarray(actions), self.hangs)
        return np.array(after).T, rewards, terminated

    def first_states(self, noise: np.ndarray) -> np.ndarray:
        noise[..., 2] = first_angle(noise[..., 2], self.hangs)
        return noise

    def lattice(self, points: Sequence[int] | None = None) -> Lattice:
        if points is not None and np.shape(points) != (4,):
            raise ValueError(f"points must be four counts, one per dimension, not {points!r}")
        axes = [np.linspace(-1, 1, check_count("points", count, 2, 10_000)) for count in points or self.points]
        if self.hangs:  # holding the pole up needs fine cells near the top; swinging it does not
            axes[2:] = [axis * np.abs(axis) for axis in axes[2:]]
        return Lattice([axis * reach for axis, reach in zip(axes, self.ranges, strict=True)])

    def table(self, lattice: Lattice) -> MDP:
        noise = Lattice([np.linspace(-START_NOISE, START_NOISE, 13)[1::2]] * 4).points()
        return discretise(self.dynamics, lattice, 2, self.first_states(noise))


TASKS = {
    "balance": Task(hangs=False, points=(9, 9, 13, 13), ranges=(TRACK, 3, MAX_TILT, 3.5)),
    "swing_up": Task(hangs=True, points=(9, 9, 41, 31), ranges=(TRACK, 5, math.pi, 10)),
}
