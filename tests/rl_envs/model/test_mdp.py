import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from scipy import sparse

from rl_agents import solve
from rl_envs import MDP, ModelError, get_mdp
from rl_envs.strategies import mdps

STAY = [(1.0, 1, 0.0, True)]


@given(mdps())
def test_derived_arrays_agree_with_the_outcomes(mdp):
    moves, paid = np.zeros((2, mdp.n_states * mdp.n_actions, mdp.n_states))
    for row, (state, action) in enumerate(np.ndindex(mdp.n_states, mdp.n_actions)):
        for probability, following, reward, _ in mdp.outcomes(state, action):
            moves[row, following] += probability
            paid[row, following] += probability * reward
    np.testing.assert_allclose(moves.sum(axis=1), 1)
    np.testing.assert_allclose(mdp.transition_matrix.toarray(), moves)
    np.testing.assert_allclose(mdp.expected_rewards.ravel(), paid.sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(mdp.transition_rewards.toarray() * moves, paid, atol=1e-12)


@given(mdps())
def test_exported_arrays_have_the_same_optimum(mdp):
    expected = solve(mdp, 0.9).v
    for dense in (False, True):
        again = MDP.from_arrays(*mdp.to_arrays(dense=dense), layout="state-first")
        np.testing.assert_allclose(solve(again, 0.9).v[: mdp.n_states], expected, atol=1e-8)


def test_one_transition_can_have_two_rewards():
    env = gym.make("CliffWalkingSlippery-v1")
    assert get_mdp(env).outcomes(36, 0) == [pytest.approx(outcome) for outcome in env.unwrapped.P[36][0]]
    assert get_mdp(env).transition_rewards[36 * 4, 36] == pytest.approx(-50.5)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(0.5, 0, 0.0, False)], "sum to 0.5"),
        ([(np.nan, 0, 0.0, False)], "nan"),
        ([(1.5, 0, 0.0, False), (-0.5, 0, 0.0, False)], "not a probability"),
        ([(1.0, 2, 0.0, False)], "next state 2"),
        ([(1.0, -1, 0.0, False)], "next state -1"),
        ([(1.0, 0.5, 0.0, False)], "next state 0.5"),
        ([(1.0, 0, np.inf, False)], "reward inf"),
        ([(1.0, 0, np.nan, False)], "reward nan"),
    ],
)
def test_a_bad_row_is_named(outcomes, message):
    with pytest.raises(ModelError, match=f"state 1, action 0.*{message}"):
        MDP.from_table([[STAY], [outcomes]])


@pytest.mark.parametrize("start", [2, -1, [0.5, 0.4], [1.0], 0.5])
def test_a_bad_start_is_named(start):
    with pytest.raises(ModelError, match="start"):
        MDP.from_table([[STAY], [STAY]], start=start)


def test_float32_rows_are_accepted_and_rescaled():
    transitions = np.random.default_rng(0).random((30, 2, 30), np.float32)
    transitions /= transitions.sum(axis=2, keepdims=True)
    sums = MDP.from_arrays(transitions, np.zeros(30)).transition_matrix.sum(axis=1)
    np.testing.assert_allclose(sums, 1, rtol=0, atol=1e-14)


def test_a_sparse_model_too_large_to_be_dense():
    size = 500_000
    ring = sparse.csr_array((np.ones(size), (np.arange(size), (np.arange(size) + 1) % size)))
    assert MDP.from_arrays(ring, np.ones((size, 1))).outcomes(size - 1, 0) == [(1.0, 0, 1.0, False)]


def test_the_model_is_cut_off_from_its_inputs():
    rewards = np.ones((1, 1))
    mdp = MDP.from_arrays(np.ones((1, 1, 1)), rewards)
    rewards[:] = 5
    assert mdp.expected_rewards[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(mdp)).rewards[0] = 2


def countdown(state, action):
    left = max(state[1] - {"one": 1, "two": 2}[action], 0)
    return [(1.0, ("left", left), -1.0, left == 0)]


def test_from_function_labels_masks_and_saving(tmp_path):
    mdp = MDP.from_function(countdown, ("left", 5), lambda state: ["one", "two"] if state[1] > 1 else ["one"])
    assert solve(mdp, 1).value == -3
    assert mdp.action_mask[mdp.state_labels.index(("left", 1))].tolist() == [True, False]
    mdp.save(tmp_path / "model")
    again = MDP.load(tmp_path / "model")
    assert (again.digest, again.state_labels, again.action_labels) == (mdp.digest, mdp.state_labels, ("one", "two"))
    assert get_mdp(gym.make("Tabular-v0", mdp=tmp_path / "model")).digest == mdp.digest


def test_coordinate_names_are_checked_kept_and_no_part_of_the_digest(tmp_path):
    plain = MDP.from_function(countdown, ("left", 5), ["one", "two"])
    named = plain.replace(coordinate_names=["side", "count"])
    named.save(tmp_path / "model")
    copies = named.replace(start=1), named.seen_as(plain.replace(observations=None).observations)
    for mdp in (*copies, MDP.load(tmp_path / "model"), pickle.loads(pickle.dumps(named))):
        assert mdp.coordinate_names == ("side", "count")
    assert (plain.coordinate_names, plain.digest) == (None, named.digest)
    for names in ("xy", ["x"], [1, 2], 2):
        with pytest.raises(ModelError, match="coordinate_names"):
            plain.replace(coordinate_names=names)


def test_endless_and_oversized_models_are_refused():
    with pytest.raises(ModelError, match="1,000"):
        MDP.from_function(lambda state, action: [(1.0, state + 1, 0.0, False)], 0, 1, max_states=1_000)
    with pytest.raises(ModelError, match="above the limit"):
        gym.make("ExactFrozenLakeRandom-v0", size=100_000)
    with pytest.raises(ModelError, match="above the limit"):
        gym.make("Garnet-v0", n_states=10**9)


def test_cut_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "model.zip"
    get_mdp("LectureMaze-v0").save(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="cut short"):
        MDP.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", '{"format": "exact-rl model", "version": 99}')
    with pytest.raises(ValueError, match="version 99"):
        MDP.load(path)


def test_whole_number_labels_are_their_own_numbers():
    def outcomes(stock, order):
        return [(1.0, max(stock + order - 1, 0), float(10 * stock + order), False)]

    mdp = MDP.from_function(outcomes, start=2, actions=lambda stock: range(3 - stock, -1, -1))
    assert (mdp.state_labels, mdp.action_labels, mdp.start.argmax()) == ((0, 1, 2), (0, 1, 2, 3), 2)
    assert all(mdp.outcomes(*pair) == outcomes(*pair) for pair in np.argwhere(mdp.action_mask))


def test_a_table_may_hold_iterators():
    outcomes = [(0.5, 0, 1.0, False), (0.5, 0, 2.0, True)]
    for lazy in (iter(outcomes), [iter(each) for each in outcomes]):
        assert MDP.from_table([[lazy]]).digest == MDP.from_table([[outcomes]]).digest
