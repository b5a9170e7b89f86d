"""The numbers of composite actions, held against Gymnasium's spaces."""

import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rl_envs import MDP, ModelError
from rl_envs.model.actions import Actions

SPACES = [
    Discrete(3, start=-1),
    MultiDiscrete([2, 2]),
    MultiDiscrete([[2, 1], [3, 2]], start=[[1, 0], [-1, 5]], dtype=np.int32),
    MultiBinary(3),
    MultiBinary([2, 2]),
    Tuple([Discrete(2, start=4), Discrete(2)]),
    Dict([("sell", Tuple([MultiBinary(1), Discrete(2)])), ("buy", MultiDiscrete([3]))]),
]


def bandit(n_actions):
    return MDP.from_table([[[(1.0, 0, action, True)] for action in range(n_actions)]])


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_numbered_actions_are_those_that_gymnasium_samples(space):
    actions = Actions(space)
    space.seed(0)
    assert all(action in space for action in actions)
    assert [actions.number_of(action) for action in actions] == list(range(len(actions)))
    assert {actions.number_of(space.sample()) for _ in range(300)} == set(range(len(actions)))


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_mask_allows_what_gymnasium_samples_under_it(space):
    actions = Actions(space)
    space.seed(0)
    for pair in ([0, 1], [1, -1]):
        allowed = np.zeros(len(actions), bool)
        allowed[pair] = True
        nested = actions.nested_mask(actions.joined_mask(allowed))
        sampled = {actions.number_of(space.sample(nested)) for _ in range(200)}
        assert sampled >= set(np.flatnonzero(allowed))
        for mask in (nested, actions.joined_mask(allowed), actions.joined_mask(allowed).tolist()):
            assert set(np.flatnonzero(actions.read_mask(mask))) == sampled


@pytest.mark.parametrize("action", [1, [1], [1, 2], [0.5, 1], [[1, 1]], None, "ab", {0: 1, 1: 1}], ids=str)
def test_what_is_not_an_action_has_no_number(action):
    for space in (MultiBinary(2), Tuple([Discrete(2), Discrete(2)]), Dict(a=Discrete(2), b=Discrete(2))):
        with pytest.raises(ValueError, match="is out of range"):
            Actions(space).number_of(action)


def test_spaces_and_masks_that_cannot_be_numbered_are_refused():
    with pytest.raises(ValueError, match=r"Box.* is not Discrete"):
        Actions(Tuple([Discrete(2), Box(0, 1)]))
    with pytest.raises(ValueError, match="16,384 actions, and the limit is 10,000"):
        Actions(MultiBinary(14))
    with pytest.raises(ValueError, match="give 6 flags"):
        Actions(MultiBinary(3)).read_mask(np.array([True, False, True]))
    with pytest.raises(ModelError, match="there are 3 actions, but MultiBinary"):
        bandit(3).replace(action_space=MultiBinary(2))
    with pytest.raises(ModelError, match=r"action \[1, 1\] is unavailable though"):
        bandit(4).replace(action_space=MultiBinary(2), action_mask=[[1, 1, 1, 0]])


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_model_keeps_its_action_space(space, tmp_path):
    mdp = bandit(len(Actions(space))).replace(first_action=7).replace(action_space=space)
    mdp.save(tmp_path / "model")
    for other in (mdp.replace(start=0), pickle.loads(pickle.dumps(mdp)), MDP.load(tmp_path / "model")):
        assert other.actions.space == space
        assert other.action_names == mdp.action_names
    assert mdp.replace(first_action=2).actions.space == Discrete(mdp.n_actions, start=2)
