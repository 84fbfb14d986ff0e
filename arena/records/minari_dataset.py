"""Episodes as a Minari dataset."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from dicegym.agents.binding import bind
from dicegym.agents.bots import Random
from dicegym.arena.matches.plan import MatchPlan
from dicegym.arena.matches.play import play_match
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import require
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.solvers.solve import check_solvable, solve, solved_game
from .episodes import Episode, Episodes, Part, Transitions

_REFERENCE_GAMES = 100_000


def write_minari(episodes: Episodes, dataset_id: str) -> Path:
    """Write the dataset into a hidden folder, and move it into place once it is complete.

    Minari's own functions write in place, so an interrupted export would look like a whole dataset.
    """
    minari = require("minari", "h5py", "PIL", "minari")
    try:
        namespace = minari.dataset.minari_dataset.parse_dataset_id(dataset_id)[0]
    except (ValueError, TypeError):  # An id without a version gives a TypeError.
        allowed = "like games-v0 or mine/games-v0, with a namespace of two letters or more"
        raise invalid_value("a Minari dataset id", dataset_id, allowed) from None
    # Minari cannot measure the size of a dataset by a relative path.
    root, path = (minari.storage.get_dataset_path(each).absolute() for each in ("", dataset_id))
    _refuse_to_overwrite(path)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=root) as hidden:
        (folder := Path(hidden, "dataset")).mkdir()
        _store(minari, episodes, dataset_id, folder / "data")
        if namespace and namespace not in minari.namespace.list_local_namespaces():
            minari.namespace.create_namespace(namespace)
        _refuse_to_overwrite(path)  # It may have been made in the meantime.
        folder.rename(path)
    return Path(path)


def _refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"the dataset {path} exists already: export to a new name or version")


def _store(minari: ModuleType, episodes: Episodes, dataset_id: str, folder: Path) -> None:
    storage = minari.dataset.minari_storage.MinariStorage.new(
        folder, env_spec=_env_spec(episodes.config), data_format="hdf5"
    )
    players = set[str]()
    for part in episodes:
        ids = range(storage.total_episodes, storage.total_episodes + len(part.episodes))
        storage.update_episodes([minari.data_collector.EpisodeBuffer(**b) for b in _buffers(part)])
        storage.update_episode_metadata([_facts(episode) for episode in part.episodes], ids)
        players.update(episode.player for episode in part.episodes)
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "algorithm_name": ", ".join(sorted(players)),
            "description": f"Recorded games of {episodes.config.game.spec.env_name}, with an "
            "episode for each game and seat. The infos hold the legal actions, as action_mask.",
            "requirements": ["dicegym"],
            **_reference_scores(episodes.config),
        }
    )


def _reference_scores(config: EnvConfig) -> dict[str, float]:
    """In solved solitaire, give Minari the scores of random and perfect play to normalize by."""
    game = config.game
    if game.num_players > 1:
        return {}
    try:
        check_solvable(solved_game(game.spec.id, game.rules))
    except InputError:
        return {}
    env = EnvDescription.of_config(config)
    at_random = play_match(env, [bind(Random(game), env)], MatchPlan(_REFERENCE_GAMES, seed=0))
    return {
        "ref_min_score": at_random.agents[0].mean_score,
        "ref_max_score": solve(game.spec.id, progress=True, **game.rules).value,
        "num_episodes_average_score": _REFERENCE_GAMES,
    }


def _env_spec(config: EnvConfig) -> gymnasium.envs.registration.EnvSpec | None:
    """Make the dataset's Gymnasium spec, with the default opponents.

    The players' names in the record are not used, because loading an import path would run code.
    """
    game = config.game
    ids = [
        id for id, fixed in game.spec.gymnasium_ids.items() if fixed.items() <= game.rules.items()
    ]
    kwargs: dict[str, Any] = game.rules | {"reward": config.reward, "features": config.features}
    # Minari's DataCollector needs the same info keys at every step.
    return gymnasium.make(ids[-1], constant_info_keys=True, **kwargs).spec


def _buffers(part: Part) -> Iterator[dict[str, object]]:
    """Yield each episode as Minari takes it, with one more observation and mask than steps."""
    for episode, length, end in zip(
        part.episodes, part.lengths, part.lengths.cumsum(), strict=True
    ):
        game = episode.game
        own = Transitions(*(column[end - length : end] for column in part.transitions))
        yield {
            "seed": game.seed if game.seed < 2**64 else str(game.seed),  # Minari reads both forms.
            "options": {"slot": game.slot, "episode": game.episode},
            "observations": np.vstack([own.observations, own.next_observations[-1]]),
            "actions": own.actions,
            "rewards": own.rewards,
            "terminations": own.terminated,
            "truncations": own.truncated,
            "infos": {"action_mask": np.vstack([own.masks, own.next_masks[-1]]).astype(np.int8)},
        }


def _facts(episode: Episode) -> dict[str, object]:
    score = episode.game.scores[episode.seat]
    return {"game": episode.number, "seat": episode.seat, "player": episode.player, "score": score}
