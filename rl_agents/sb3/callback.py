"""SB3's `EvalCallback`, with the exact score in place of sampled episodes."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EventCallback

from rl_agents.adapters import objective_for
from rl_agents.evaluation import SampledScore, Scorer
from rl_envs import NoExactModel
from rl_envs.extraction import single_env
from rl_envs.utils.arguments import check_count
from rl_envs.utils.files import PathLike, atomic_write


class ExactEvalCallback(EventCallback):
    """Logs `exact/value`, `exact/regret` and `exact/episode_return`, and keeps them in `history`.

    It scores after each `eval_freq` environment steps, summed over all envs, and at the end. Training is not changed.

    Args:
        eval_env: An env with a finite model, or its id. By default the training env.
        eval_freq: The environment steps between two scores.
        gamma: The discount of the value that is scored. By default the model's.
        deterministic: Use the agent's greedy action or, if False, the probabilities that its `predict` samples from.
        best_model_save_path: A folder for `best_model.zip`, the model with the highest value so far.
        callback_on_new_best: An SB3 callback to run after each new highest value. Its parent's `best_mean_reward` is
            that model's exact episode return.
        callback_after_eval: An SB3 callback to run after each score. Its parent's `last_mean_reward` is the latest
            exact episode return.
        verbose: 1 prints each score, and 0 nothing.
    """

    def __init__(
        self,
        eval_env: Any = None,
        *,
        eval_freq: int = 1_000,
        gamma: float | None = None,
        deterministic: bool = True,
        best_model_save_path: PathLike | None = None,
        callback_on_new_best: BaseCallback | None = None,
        callback_after_eval: BaseCallback | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(callback_after_eval, verbose)
        self.eval_env, self.eval_freq = eval_env, check_count("eval_freq", eval_freq)
        self.gamma, self.deterministic = gamma, deterministic
        self.best_model_save_path, self.callback_on_new_best = best_model_save_path, callback_on_new_best
        self.history: list[dict[str, float]] = []
        self.best_value = self.best_mean_reward = self.last_mean_reward = -np.inf

    def _init_callback(self) -> None:
        env = self.training_env if self.eval_env is None else self.eval_env
        if self.model.get_vec_normalize_env() is not None:  # its statistics are the current ones, as in `EvalCallback`
            env = single_env(env)
        self._score = Scorer(env, objective_for(self.model, self.gamma), deterministic=self.deterministic)
        if self._score.reason:
            raise NoExactModel(self._score.reason)
        self._figures()  # so that a model with no exact score is refused before it trains
        self._scored_at = self.model.num_timesteps
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.parent = self
            self.callback_on_new_best.init_callback(self.model)

    @property
    def next_evaluation(self) -> int:
        """The step at which it scores next."""
        return (self._scored_at // self.eval_freq + 1) * self.eval_freq

    def _on_step(self) -> bool:
        return self.num_timesteps < self.next_evaluation or self._evaluate()

    def _on_training_end(self) -> None:
        # An update may follow the last step, so the final model replaces an entry made at that step.
        if self.history and self.history[-1]["timesteps"] == self.num_timesteps:
            self.history.pop()
        self._evaluate()

    def _figures(self) -> dict[str, float]:
        score = self._score(self.model)
        if isinstance(score, SampledScore):
            raise NoExactModel(score.reason)
        return score.figures()

    def _evaluate(self) -> bool:
        figures, self._scored_at = self._figures(), self.num_timesteps
        self.history.append({"timesteps": self.num_timesteps, **figures})
        self.last_mean_reward = figures["episode_return"]
        for name, figure in figures.items():
            self.logger.record(f"exact/{name}", figure)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
        if self.verbose:
            print("  ".join(f"{name} {figure:.6g}" for name, figure in self.history[-1].items()))
        goes_on = True
        if figures["value"] > self.best_value or len(self.history) == 1:
            self.best_value, self.best_mean_reward = figures["value"], figures["episode_return"]
            if self.best_model_save_path is not None:
                with atomic_write(Path(self.best_model_save_path, "best_model.zip")) as file:
                    self.model.save(file)  # type: ignore[arg-type]
            goes_on = self.callback_on_new_best is None or self.callback_on_new_best.on_step()
        return self._on_event() and goes_on
