"""To and from Minari, which keeps each episode apart, with one more observation than it has steps."""

import warnings
from typing import Any

import numpy as np

from rl_agents.core.extras import import_extra
from rl_agents.offline.steps import MAX_STEPS, Steps, assembled, check_spaces, parts_of
from rl_envs.model.actions import Actions

# Minari has no place for these, so they go in the infos. Entry t + 1 is about step t, as if `step` had returned it.
PROBABILITY, MASK, UNFINISHED = "behaviour_probability", "action_mask", "unfinished"


def to_minari(data: Steps, dataset_id: str, metadata: dict[str, Any]) -> Any:
    minari = import_extra("minari", "A Minari data set")
    space, buffers = data.observation_space, []
    pairs = list(zip(parts_of(space, data.observations), parts_of(space, data.next_observations), strict=True))
    for start, length in zip(data.episode_starts.tolist(), data.episode_lengths.tolist(), strict=True):
        rows, first = slice(start, start + length), slice(start, start + 1)
        infos, truncations = {PROBABILITY: np.append(np.nan, data.probabilities[rows])}, data.truncated[rows].copy()
        if data.action_masks is not None:
            infos[MASK] = np.concatenate([data.action_masks[first], data.next_action_masks[rows]]).astype(np.int8)
        is_unfinished = data.is_unfinished and rows.stop == len(data)
        truncations[-1] |= is_unfinished  # each of Minari's episodes has to end
        infos[UNFINISHED] = np.append(np.zeros(length, bool), is_unfinished)
        observations = assembled(space, (np.concatenate([before[first], after[rows]]) for before, after in pairs))
        steps = {"actions": data.actions[rows], "rewards": data.rewards[rows], "terminations": data.terminated[rows]}
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=observations, truncations=truncations, infos=infos, **steps
            )
        )
    options = {"observation_space": space, "action_space": data.action_space, "jpeg_encoding": False}  # JPEG is lossy
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"(`\w+`|env_spec) is (set to )?None")  # one for each piece of metadata
        return minari.create_dataset_from_buffers(dataset_id, buffers, **options | metadata)


def fields_of(dataset: Any) -> dict[str, Any]:
    """The arguments of `Dataset`."""
    minari = import_extra("minari", "A Minari data set")
    dataset = minari.load_dataset(dataset) if isinstance(dataset, str) else dataset
    if not isinstance(dataset, minari.MinariDataset):
        raise ValueError(f"from_minari takes a MinariDataset or the id of one, not a {type(dataset).__name__}")
    space = dataset.observation_space
    check_spaces(space, dataset.action_space)
    if not 0 < dataset.total_steps <= MAX_STEPS:
        raise ValueError(f"{dataset.id} has {dataset.total_steps:,} steps, and a data set holds 1 to {MAX_STEPS:,}")
    episodes = [each for each in dataset.iterate_episodes() if len(each)]
    fields = {"observation_space": space, "action_space": dataset.action_space}
    names = {"actions": "actions", "rewards": "rewards", "terminated": "terminations", "truncated": "truncations"}
    fields |= {ours: np.concatenate([getattr(each, name) for each in episodes]) for ours, name in names.items()}
    ends = np.cumsum([len(each) for each in episodes]) - 1
    fields["truncated"][ends] |= ~fields["terminated"][ends].astype(bool)
    if (is_unfinished := _info(episodes[-1], UNFINISHED)) is not None and is_unfinished[-1]:
        fields["truncated"][-1] = False

    parts = list(zip(*(parts_of(space, each.observations) for each in episodes), strict=True))
    masks = [] if _masks_are_advice(dataset) else [_info(each, MASK) for each in episodes]
    for prefix, rows in (("", slice(None, -1)), ("next_", slice(1, None))):
        joined = (np.concatenate([each[rows] for each in part]) for part in parts)
        fields[f"{prefix}observations"] = assembled(space, joined)
        if masks and all(each is not None for each in masks):
            fields[f"{prefix}action_masks"] = np.concatenate([each[rows] for each in masks])
    if "action_masks" in fields:
        chosen = Actions(dataset.action_space).numbers_of(fields["actions"], len(fields["actions"]))[:, None]
        if not np.take_along_axis(fields["action_masks"], chosen, axis=1).all():
            warnings.warn(f"{dataset.id} has actions that its masks forbid, so the data keeps no masks", stacklevel=3)
            del fields["action_masks"], fields["next_action_masks"]
    logged = [(_info(each, PROBABILITY), len(each)) for each in episodes]
    fields["probabilities"] = np.concatenate([[np.nan] * size if each is None else each[1:] for each, size in logged])
    return fields | {"why_unknown": f'the infos of the Minari data set lack "{PROBABILITY}"'}


def _info(episode: Any, name: str) -> Any:
    """An entry for the reset and one for each step, or None."""
    found = (episode.infos or {}).get(name)
    return found if found is not None and len(found) == len(episode) + 1 else None


def _masks_are_advice(dataset: Any) -> bool:
    """Taxi's are: it carries out any action."""
    return "TaxiEnv" in str(getattr(dataset.env_spec, "entry_point", ""))
