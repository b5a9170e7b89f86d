"""`Dataset`: logged steps, with their ways to and from files, tables and Minari."""

import os
from pathlib import Path
from typing import IO, Any, Self

from rl_agents.offline import frames, minari_format
from rl_agents.offline.steps import Steps, assembled, parts_of
from rl_envs.utils.archive import DamagedFile, read_archive, write_archive
from rl_envs.utils.files import PathLike
from rl_envs.utils.spaces import space_from_data, space_to_data

BATCHES = ("observations", "next_observations")
COLUMNS = ("actions", "rewards", "terminated", "truncated", "probabilities", "action_masks", "next_action_masks")


class Dataset(Steps):
    """Logged steps, one episode after another. It is checked when built and never changes.

    An episode ends at a step that is terminated or truncated. The last episode may be unfinished.

    Args:
        observation_space: The Gymnasium space of the env's observations.
        action_space: The `Discrete` space of its actions.
        observations: What the agent saw before each step, stacked as a vector env would.
        actions: The action of each step, numbered as the env takes them.
        rewards: What each step paid.
        next_observations: What the agent saw after each step, stacked like `observations`.
        terminated: For each step, whether the episode really ended there, so that nothing follows.
        truncated: For each step, whether the episode was cut off there, though it had a future.
        probabilities: The behaviour's probability of each action taken, or NaN where that is unknown.
        action_masks: (steps, A), true where an action was available; or None if all always are.
        next_action_masks: (steps, A), true where an action is available after the step; or None.
        why_unknown: Why probabilities are NaN, for messages.
    """

    def save(self, path: PathLike | IO[bytes]) -> None:
        """Write arrays and JSON, atomically.

        Args:
            path: A path, which gets `.zip` if it has no suffix, or an open binary file.
        """
        if isinstance(path, str | os.PathLike) and not Path(path).suffix:
            path = f"{os.fspath(path)}.zip"
        arrays = {name: getattr(self, name) for name in COLUMNS if getattr(self, name) is not None}
        for name in BATCHES:
            parts = parts_of(self.observation_space, getattr(self, name))
            arrays |= {f"{name}.{at}": part for at, part in enumerate(parts)}
        spaces = [space_to_data(self.observation_space), space_to_data(self.action_space)]
        write_archive(path, "data set", {"spaces": spaces, "why_unknown": self.why_unknown}, arrays)

    @classmethod
    def load(cls, path: PathLike | IO[bytes]) -> Self:
        """Read a saved data set. No code in the file is run.

        Args:
            path: The path that was given to `save`, or an open binary file.
        """
        if isinstance(path, str | os.PathLike) and not Path(path).is_file() and not Path(path).suffix:
            path = f"{os.fspath(path)}.zip"
        header, arrays = read_archive(path, "data set")
        try:
            space, actions = map(space_from_data, header["spaces"])
            fields = {name: arrays[name] for name in COLUMNS if name in arrays}
            for name in BATCHES:
                fields[name] = assembled(space, (arrays[f"{name}.{at}"] for at in range(len(arrays))))
            return cls(space, actions, **fields, why_unknown=header["why_unknown"])
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{path} is damaged: {error}") from None

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each step, and the columns that `from_frame` reads."""
        return frames.to_frame(self)

    @classmethod
    def from_frame(
        cls, frame: Any, env: Any = None, *, observation_space: Any = None, action_space: Any = None
    ) -> Self:
        """From a table with a row for each step.

        Args:
            frame: A DataFrame, or the path of a CSV file. It needs the columns observation, action, reward,
                next_observation and terminated. It may have truncated, probability, episode, time, and the masks
                action_mask_0, ... and next_action_mask_0, ... An observation of several numbers is observation_0, ...
            env: An env, or its id, whose spaces the data is in.
            observation_space: The Gymnasium space of the observations, in place of `env`. By default guessed from the
                data.
            action_space: The `Discrete` space of the actions, in place of `env`. By default guessed from the data.
        """
        with frames.fields_of(frame, env, observation_space, action_space) as fields:
            return cls(**fields)

    def to_minari(self, dataset_id: str, **metadata: Any) -> Any:
        """Store it among Minari's local data sets, and return the `MinariDataset`.

        Args:
            dataset_id: The name to store it under, such as "lake/random-v0".
            **metadata: For `minari.create_dataset_from_buffers`, such as `env`, `author` and `description`.
        """
        return minari_format.to_minari(self, dataset_id, metadata)

    @classmethod
    def from_minari(cls, dataset: Any) -> Self:
        """From one of Minari's data sets. Nothing is downloaded.

        Args:
            dataset: A `MinariDataset`, or the id of a local one.
        """
        return cls(**minari_format.fields_of(dataset))

    def __repr__(self) -> str:
        last = ", the last unfinished" if self.is_unfinished else ""
        spaces = f"{self.observation_space}, {self.action_space}"
        return f"Dataset({len(self):,} steps in {self.n_episodes:,} episodes{last}; {spaces})"


def check_is_data(data: Any) -> None:
    if not isinstance(data, Dataset):
        raise ValueError(
            f"data must be a Dataset, not a {type(data).__name__}. "
            "Make one with collect, Dataset.load, Dataset.from_frame or Dataset.from_minari"
        )
