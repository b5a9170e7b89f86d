"""A change to a live agent, its env or its weights takes effect, or is refused."""

import copy
import io
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

from rl_agents import (
    LSTD,
    MCTS,
    TD0,
    UCBVI,
    DoubleQLearning,
    DynaQ,
    FastDQN,
    FastPPO,
    FittedQIteration,
    LinearQLearning,
    OptimisticQLearning,
    Planner,
    PrioritisedSweeping,
    QLearning,
    Reinforce,
    ReplayQLearning,
    RMax,
    RobbinsMonro,
    evaluate,
    solve,
)
from rl_envs import MDP

LAKE = "FrozenLake-v1"
DRIVERS = pytest.mark.parametrize("compiled", [True, False])


def paying(*rewards, ends=True):
    """One state, in which each action pays its reward."""
    return gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 0, reward, ends)] for reward in rewards]]))


def at_step(step, change):
    def callback(local, _):
        if local["self"].num_timesteps == step:
            change(local["self"])
        return True

    return callback


def by_pause(step, change):
    return {"pause_at": [step], "on_pause": change}


def by_callback(step, change):
    return {"callback": at_step(step, change)}


WAYS = pytest.mark.parametrize("way", [by_pause, by_callback])


@WAYS
@DRIVERS
@pytest.mark.parametrize("assigns", [False, True])
def test_the_rest_of_a_run_is_on_the_new_env(way, compiled, assigns):
    new = gym.wrappers.RecordEpisodeStatistics(paying(5.0))
    change = (lambda agent: setattr(agent, "env", new)) if assigns else (lambda agent: agent.set_env(new))
    agent = QLearning(paying(1.0), compiled=compiled).learn(100, **way(40, change))
    assert (agent.episode_returns.tolist(), new.episode_count) == ([1] * 40 + [5] * 60, 60)


def test_the_new_env_may_be_of_another_kind(tmp_path):
    envs = {30: make_vec_env(lambda: gym.wrappers.TransformReward(paying(1.0), lambda r: 2 * r), 2), 60: paying(3.0)}
    agent = QLearning(paying(1.0)).learn(
        90,
        CheckpointCallback(10, tmp_path),
        pause_at=envs,
        on_pause=lambda each: each.set_env(envs[each.num_timesteps]),
    )
    assert (agent.episode_returns.tolist(), agent.driver) == ([1] * 30 + [2] * 30 + [3] * 30, "compiled")
    assert len(list(tmp_path.iterdir())) == (30 + 15 + 30) // 10


@DRIVERS
@pytest.mark.parametrize(("hook", "steps"), [("_on_training_start", 0), ("_on_rollout_end", 2)])
def test_a_callbacks_other_hooks_may_change_things_too(hook, steps, compiled):
    def change(self):
        self.model.set_env(new)

    new, kind = paying(5.0), type("Changing", (BaseCallback,), {hook: change, "_on_step": lambda self: True})
    assert QLearning(paying(1.0), compiled=compiled).learn(200, kind()).episode_returns.sum() == 1_000 - 4 * steps


def test_a_planner_plans_again():
    planner = Planner(LAKE, gamma=0.5)
    assert evaluate(planner, LAKE, gamma=0.99).regret == pytest.approx(0.197, abs=1e-3)
    planner.gamma = 0.99
    assert evaluate(planner, LAKE).regret == 0
    planner.horizon = 10
    assert_array_equal(planner.timed_policy, solve(LAKE, gamma=0.99, horizon=10).policy)


def test_a_change_that_is_refused_leaves_the_agent_as_it_was():
    Planner(LAKE, gamma=0.9).save(file := io.BytesIO())
    planner = Planner.load(file)
    with pytest.raises(ValueError, match="without an env"):
        planner.gamma = 0.5
    assert planner.gamma == 0.9
    fitted = FittedQIteration(LAKE, epsilon=0.5)
    with pytest.raises(ValueError, match="counts no visits"):
        fitted.epsilon = RobbinsMonro()
    assert fitted.exploration_rate == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda agent: setattr(agent, "action_space", gym.spaces.Discrete(2)), "cannot be assigned"),
        (lambda agent: setattr(agent, "tensorboard_log", "logs"), "during a run"),
        (lambda agent: setattr(agent, "env", None), "taken from the agent"),
        (lambda agent: agent.learn(5), "learning already"),
    ],
)
def test_what_cannot_take_effect_is_refused(change, message):
    with pytest.raises((ValueError, AttributeError), match=message):
        QLearning(LAKE).learn(20, **by_pause(10, change))


def test_a_networks_shape_cannot_be_changed_in_place():
    with pytest.raises(ValueError, match="frozen"):
        FastDQN(LAKE).policy_kwargs.activation_fn = "Tanh"


def test_a_new_seed_starts_the_draws_afresh():
    agent = QLearning(LAKE, seed=1)
    agent.seed = 2
    assert_array_equal(agent.learn(500).visits, QLearning(LAKE, seed=2).learn(500).visits)


def test_history_and_logs_follow_their_settings(capsys):
    def change(agent):
        agent.record_every, agent.verbose = 10, 1

    agent = QLearning(LAKE, record_every=25).learn(80, **by_pause(55, change))
    assert agent.history["timesteps"].tolist() == [25, 50, 60, 70, 80]
    assert "total_timesteps 80" in capsys.readouterr().out


def test_the_error_in_history_is_against_the_present_env():
    agent = QLearning(paying(1.0), learning_rate=1, record_every=10)
    agent.learn(20, **by_pause(10, lambda each: each.set_env(paying(5.0))))
    assert agent.history["q_error"].tolist() == [0, 0]


@pytest.mark.parametrize("kind", [UCBVI, OptimisticQLearning])
def test_an_optimistic_agents_bounds_follow_gamma(kind):
    agent, made_so = (kind(paying(1.0, 0.0, ends=False), gamma=gamma, compiled=False) for gamma in (0.5, 0.9))
    agent.gamma = 0.9
    assert agent.learn(1).bounds.figures() == made_so.bounds.figures()
    assert agent.bounds.discount == 0.9


@pytest.mark.slow
@WAYS
def test_what_was_read_from_an_env_follows_an_edit_of_it(way):
    def pay_for_up(agent):
        agent.env.unwrapped.P = {s: {a: [(1.0, 0, 7.0 * (a == 3), True)] for a in range(4)} for s in range(16)}

    searcher = MCTS(LAKE, simulations=10, depth=2, record_every=10).learn(20, **way(1, pay_for_up))
    assert searcher.episode_returns[-10:].tolist() == [7] * 10
    learner = QLearning(LAKE, learning_rate=0, record_every=1).learn(3, **way(2, pay_for_up))
    assert learner.history["q_error"].round(2).tolist()[::2] == [0.86, 7]
    assert UCBVI(LAKE, horizon=2, compiled=False).learn(5, **by_pause(1, pay_for_up)).bounds.max_reward == 7


@WAYS
@DRIVERS
def test_a_new_behaviour_acts(way, compiled):
    agent = TD0(paying(0.0, 1.0), behaviour=0, compiled=compiled)
    assert agent.learn(30, **way(10, lambda each: setattr(each, "behaviour", 1))).visits.tolist() == [[10 + 1, 19]]


@WAYS
def test_double_q_learning_goes_on_from_an_edited_table(way):
    agent = DoubleQLearning(paying(0.0), learning_rate=0).learn(20, **way(10, lambda each: each.q.fill(3)))
    assert (agent.q.item(), agent.tables.ravel().tolist()) == (3, [3, 3])


@pytest.mark.parametrize("is_loaded", [False, True])
def test_ppo_drops_the_rollout_of_the_env_that_it_has_left(is_loaded):
    with pytest.warns(UserWarning, match="learnt nothing yet"):
        agent = FastPPO(paying(1.0, 0.0), n_steps=64, seed=0).learn(episodes=60)
    if is_loaded:
        agent.save(file := io.BytesIO())
        agent = FastPPO.load(file, paying(0.0, 1.0))
    else:
        agent.set_env(paying(0.0, 1.0))
    assert agent.learn(1).num_timesteps == 64
    assert agent.action_probabilities([0])[0, 1] > 0.5


def prefer(action, agent):
    weights, biases = (agent.q_net if isinstance(agent, FastDQN) else agent.actor).layers()[-1]
    weights[:], biases[:] = 0, 100 * (np.arange(2) == action)


@pytest.mark.slow
@WAYS
@pytest.mark.parametrize(
    "make",
    [
        partial(FastDQN, learning_starts=0, exploration_initial_eps=0, exploration_final_eps=0, train_freq=100),
        partial(FastPPO, n_steps=100, batch_size=50),
    ],
)
def test_edited_weights_act(make, way):
    prefer(0, agent := make(paying(0.0, 1.0), seed=0))
    assert agent.learn(100, **way(40, partial(prefer, 1))).episode_returns[1:].tolist() == [0] * 39 + [1] * 60


@pytest.mark.slow
def test_weights_that_a_callback_puts_back_after_each_training_act():
    agent = FastDQN(paying(0.0, 1.0), learning_rate=0.1, learning_starts=0, train_freq=1, seed=0)
    agent.exploration_initial_eps = agent.exploration_final_eps = 0
    weights, biases = agent.q_net.layers()[-1]
    weights[:], biases[:] = 0, [0.01, 0]
    frozen = agent.q_net.parameters.copy()

    def freeze(*_):
        agent.num_episodes  # noqa: B018  (it has now trained on this step)
        agent.q_net.parameters = frozen
        return True

    assert not agent.learn(50, freeze).episode_returns[1:].any()


class Shaping(BaseCallback):
    def _on_step(self):
        self.locals["rewards"] += 0.25 * self.locals["actions"]
        return True


class Shaped(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 0.25 * action, *rest


@pytest.mark.slow
@pytest.mark.parametrize("make", [QLearning, partial(QLearning, compiled=False), FastDQN, partial(FastPPO, n_steps=64)])
def test_a_callback_shapes_the_rewards_as_a_wrapper_would(make, tmp_path):
    shaped = make(LAKE, seed=0).learn(640, [Shaping(), CheckpointCallback(100, tmp_path)])
    wrapped = make(Shaped(gym.make(LAKE)), seed=0).learn(640)
    read = "state_values" if hasattr(shaped, "state_values") else "action_values"
    assert_array_equal(getattr(shaped, read)(np.arange(16)), getattr(wrapped, read)(np.arange(16)))
    assert shaped.episode_returns.max() <= 1  # as under SB3, whose Monitor has seen the env's own rewards


@pytest.mark.slow
def test_sb3_stores_the_same_shaped_rewards():
    theirs, ours = (
        DQN("MlpPolicy", paying(1.0, 1.0)).learn(20, Shaping()),
        FastDQN(paying(1.0, 1.0)).learn(20, Shaping()),
    )
    stored = theirs.replay_buffer.actions[:20].ravel(), theirs.replay_buffer.rewards[:20].ravel()
    for actions, rewards in (stored, ours.replay.steps[:20, :2].T):
        assert_array_equal(rewards, 1 + 0.25 * actions)


def test_edits_of_locals_that_would_be_lost_are_refused(tmp_path):
    with pytest.raises(ValueError, match="after the agent had learnt"):
        QLearning(paying(1.0, 1.0), seed=0).learn(50, [CheckpointCallback(1, tmp_path), Shaping()])
    with pytest.raises(ValueError, match="changed the rewards to"):
        QLearning(LAKE).learn(5, lambda local, _: local["rewards"].fill(np.nan))
    for name in ("new_obs", "dones", "actions"):
        with pytest.raises(ValueError, match="read-only"):
            QLearning(LAKE).learn(5, lambda local, _, name=name: local[name].fill(0))


@DRIVERS
def test_within_a_callback_an_agent_is_read_saved_and_copied_with_the_step_learnt(compiled):
    seen = {}

    def look(agent):
        seen["episodes"] = agent.num_episodes

    agent = QLearning(paying(1.0), learning_rate=0.01, compiled=compiled)
    changes = look, lambda each: each.save(file), lambda each: seen.update(copy=copy.deepcopy(each))
    file = io.BytesIO()
    agent.learn(40, [ConvertCallback(at_step(10 * at, change)) for at, change in enumerate(changes, 1)])
    assert seen["episodes"] == 10
    for each, steps in ((QLearning.load(file), 20), (seen["copy"], 30), (agent, 40)):
        assert (each.num_timesteps, each.q.item()) == (steps, pytest.approx(1 - 0.99**steps))


@DRIVERS
def test_the_step_at_which_a_callback_stops_or_fails_is_learnt_from(compiled):
    agent = QLearning(paying(1.0), compiled=compiled)
    assert agent.learn(99, lambda local, _: local["self"].num_timesteps < 7).visits.sum() == agent.num_timesteps == 7
    with pytest.raises(ZeroDivisionError):
        agent.learn(99, at_step(5, lambda _: 1 / 0))
    assert (agent.visits.sum(), agent.num_timesteps) == (12, 5)


@DRIVERS
def test_state_that_a_callback_assigns_is_checked(compiled):
    agent = QLearning(paying(1.0), learning_rate=0.5, compiled=compiled)
    assert agent.learn(3, at_step(2, lambda each: setattr(each, "q", np.zeros((1, 1), int)))).q.item() == 0.5


@DRIVERS
def test_the_env_may_be_wrapped_during_a_run(compiled):
    agent = QLearning(LAKE, seed=0, compiled=compiled)
    agent.learn(600, **by_pause(105, lambda each: each.set_env(Monitor(each.env))))
    assert_array_equal(agent.visits, QLearning(LAKE, seed=0).learn(600).visits)
    assert agent.env.get_episode_lengths()[-3:] == agent.episode_lengths[-3:].tolist()


def test_ppo_ends_with_a_whole_rollout_on_the_new_env():
    agent = FastPPO(paying(0.0, 1.0), n_steps=32, batch_size=32, n_epochs=1)
    agent.learn(32, **by_pause(5, lambda each: each.set_env(paying(0.0, 1.0))))
    assert (agent.num_timesteps, agent.actor_adam.steps[0]) == (37, 1)


def two_actions(second_is_available):
    second = [(1.0, 0, 1.0, True)] if second_is_available else []
    return gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 0, 0.5, True)], second]]))


class Simulator(gym.Wrapper):
    """Its masks show only in play."""


@pytest.mark.parametrize("wrap", [lambda env: env, Simulator])
@pytest.mark.parametrize("is_available", [True, False])
@pytest.mark.parametrize(
    "kind", [QLearning, DynaQ, ReplayQLearning, PrioritisedSweeping, OptimisticQLearning, Reinforce, LinearQLearning]
)
def test_the_masks_are_those_of_the_new_env(kind, is_available, wrap):
    agent = kind(wrap(two_actions(not is_available)), seed=0, compiled=False).learn(50)
    agent.set_env(wrap(two_actions(is_available)))
    assert agent.learn(300).predict(0, deterministic=True)[0] == is_available
    assert not np.isnan(getattr(agent, "q", 0)).any()


def test_a_policy_that_was_written_out_without_an_action_is_refused_where_that_is_allowed():
    with pytest.raises(ValueError, match="make a new agent"):
        TD0(two_actions(False)).set_env(two_actions(True))


def test_untried_actions_are_optimistic_about_the_new_env():
    agent = OptimisticQLearning(paying(1.0, 1.0, 1.0), seed=0, compiled=False)
    agent.set_env(paying(100.0, 100.0, 1_000.0))
    assert agent.learn(50).predict(0, deterministic=True)[0] == 2


def test_a_plan_follows_the_settings_that_went_into_it():
    agent = RMax(paying(1.0, 0.0), known_after=2, horizon=1, seed=0, compiled=False).learn(100)
    agent.known_after = 20
    assert agent.learn(20).visits[0, 1] == 20


def test_a_gamma_that_cannot_take_effect_is_refused():
    Planner(LAKE).save(file := io.BytesIO())
    with pytest.raises(ValueError, match="without an env"):
        Planner.load(file, gamma=0.5)
    assert Planner.load(file, LAKE, gamma=0.5).q[0].max() == pytest.approx(solve(LAKE, 0.5).value)
    with pytest.raises(ValueError, match="old gamma"):
        LSTD(LAKE, compiled=False).learn(10).gamma = 0.5


def test_an_optimistic_agent_loads_with_another_setting():
    UCBVI(LAKE, gamma=0.9).save(file := io.BytesIO())
    assert UCBVI.load(file, LAKE, bonus=0.5).plan.shape == (100, 16, 4)
