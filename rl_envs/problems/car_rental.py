"""Jack's car rental, from Sutton and Barto's book."""

import math
from collections.abc import Sequence

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP
from rl_envs.model.checks import check_size
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.options import check_numbers
from rl_envs.problems.poisson import capped_poisson
from rl_envs.rendering.applications import car_park_pixels
from rl_envs.utils.arguments import check_count, check_number


class CarRental(TabularEnv):
    """Each night, move `action - max_move` cars from the first site to the second. Each day, rent cars out.

    State `(capacity + 1) * first + second` has so many cars at the two sites in the evening. A step pays the mean
    income of the days that lead to its next state. That changes no value, and makes the model many times smaller
    than one with an outcome for each number of rentals.
    """

    @staticmethod
    def build(
        capacity: int = 20,
        max_move: int = 5,
        requests: Sequence[float] = (3, 4),
        returns: Sequence[float] = (3, 2),
        rent: float = 10,
        move_cost: float = 2,
    ) -> MDP:
        """The model for these options.

        Args:
            capacity: The most cars that one site holds.
            max_move: The most cars that can be moved in a night.
            requests: The mean number of cars asked for in a day, at each of the two sites. The numbers are Poisson.
            returns: The mean number of cars brought back in a day, at each of the two sites.
            rent: The income from renting out one car.
            move_cost: The cost of moving one car.
        """
        capacity, max_move = check_count("capacity", capacity, 1, 100), check_count("max_move", max_move, 0, 100)
        rent, move_cost = check_number("rent", rent, 0), check_number("move_cost", move_cost, 0)
        asked = check_numbers("requests", requests, 0, 100, length=2)
        returned = check_numbers("returns", returns, 0, 100, length=2)
        n_states, moves = (capacity + 1) ** 2, np.arange(-max_move, max_move + 1)
        check_size(n_states, n_states * len(moves) * n_states)

        first, second = np.divmod(np.arange(n_states)[:, None], capacity + 1)
        available = (moves <= first) & (-moves <= second)
        mornings = np.minimum(first - moves, capacity)[available], np.minimum(second + moves, capacity)[available]
        probabilities1, rentals1 = (each[mornings[0]] for each in _one_day(capacity, asked[0], returned[0]))
        probabilities2, rentals2 = (each[mornings[1]] for each in _one_day(capacity, asked[1], returned[1]))
        costs = np.broadcast_to(move_cost * np.abs(moves), available.shape)[available]
        # The sites are independent. The axes are the (state, action), and the next evening's cars at each site.
        probabilities = probabilities1[:, :, None] * probabilities2[:, None, :]
        rewards = (rent * rentals1 - costs[:, None])[:, :, None] + rent * rentals2[:, None, :]
        return MDP(
            offsets=np.append(0, np.cumsum(available) * n_states),
            probabilities=probabilities.ravel(),
            next_states=np.tile(np.arange(n_states, dtype=np.int32), len(costs)),
            rewards=rewards.ravel(),
            terminated=np.zeros(rewards.size, bool),
            start=(capacity + 2) * (capacity // 2),
            action_mask=available,
            state_labels=[divmod(state, capacity + 1) for state in range(n_states)],
            action_labels=[f"move {move:+d}" for move in moves],
            coordinate_names=("cars at the first site", "cars at the second site"),
            observations=StateNumbers(n_states, is_given=True),
        )

    def pixels(self, state: int) -> np.ndarray:
        side = math.isqrt(self.mdp.n_states)
        return car_park_pixels(divmod(state, side), side - 1)


def _one_day(capacity: int, requests: float, returns: float) -> tuple[np.ndarray, np.ndarray]:
    """For one site, as (morning's cars, evening's cars): that evening's probability, and the mean rentals."""
    probabilities, rentals = np.zeros((2, capacity + 1, capacity + 1))
    refills = [capped_poisson(returns, capacity - left) for left in range(capacity + 1)]
    for morning in range(capacity + 1):
        for rented, probability in enumerate(capped_poisson(requests, morning)):
            left = morning - rented
            probabilities[morning, left:] += probability * refills[left]
            rentals[morning, left:] += probability * refills[left] * rented
    return probabilities, rentals / np.where(probabilities > 0, probabilities, 1)
