"""What version 0.1.0 played, stored and printed. A failure here calls for a new version or a
migration, never for new files in tests/data."""

import json
import shutil

import gymnasium
import numpy as np
import pettingzoo
import pytest
import yaml
from gymnasium.envs.registration import EnvSpec
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

import dicegym
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from tabletop import (
    DATA,
    GYMNASIUM,
    MODULES,
    PLAYER_COUNTS,
    SHORT,
    SMALL,
    cli_json,
    digest,
    fixed_choice,
)

STORED = DATA / "format-1"
PINNED = json.loads((STORED / "pinned.json").read_text())
GOLDEN = [f"ppo-{game}-{num_players}" for game, num_players in PLAYER_COUNTS]
GOLDEN += ["expert-qwixx-2-corrected", "optimal-qwixx-1", "equilibrium-snowman-2"]
GOLDEN += [f"magnet-snowman-{num_players}" for num_players in (2, 3, 4)]
CHECKPOINTS = {
    "maskable-ppo-qwixx-rows": (MaskablePPO, "qwixx"),
    "maskable-ppo-snowman-dice": (MaskablePPO, "snowman"),
    "maskable-ppo-mlp": (MaskablePPO, "qwixx"),
    "maskable-a2c": (MaskableA2C, "qwixx"),
    "maskable-dqn": (MaskableDQN, "qwixx"),
    "ppo": (PPO, "qwixx"),
}


@pytest.mark.parametrize("name", GOLDEN)
def test_the_trained_and_solved_agents_still_play_the_golden_games(tmp_path, name):
    (path,) = DATA.glob(f"format-*/golden/{name}.jsonl")
    golden = list(dicegym.read_record(path))
    first, record = golden[0], tmp_path / "new.jsonl"
    dicegym.match(first.game, first.players, len(golden), first.seed, record=record, **first.rules)
    # Where one agent has every seat, a golden record holds each game several times.
    new = {(g.slot, g.episode, *g.players): g.actions for g in dicegym.read_record(record)}
    for old in golden:
        assert np.array_equal(old.actions, new[old.slot, old.episode, *old.players])


def test_the_games_of_expert_from_before_its_correction_still_replay():
    """Until 0.4.0 it sometimes played against its own values, so it now plays other games."""
    for game in dicegym.read_record(STORED / "golden" / "expert-qwixx-2.jsonl"):
        env = MODULES["qwixx"].parallel_env(illegal="raise", **game.rules)
        env.reset(seed=game.seed, options={"slot": game.slot, "episode": game.episode})
        for actions in game.actions:
            *_, infos = env.step(dict(zip(env.agents, actions, strict=True)))
        assert not env.agents
        assert [info["score"] for info in infos.values()] == game.scores


def test_expert_still_plays_the_same_games_with_more_players():
    scores = [
        dicegym.match("qwixx", ["expert"] * n, n, seed=0).scores[0].tolist() for n in (3, 4, 5)
    ]
    assert scores == [[72, 59, 49], [51, 94, 69, 41], [95, 49, 67, 45, 40]]


@pytest.mark.filterwarnings("error:Could not deserialize", "ignore:.*illegal")
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_stored_checkpoint_loads_with_sb3_and_plays_the_same_games(tmp_path, name):
    """A checkpoint names the modules of its classes, so those must stay importable."""
    algorithm, game = CHECKPOINTS[name]
    model = algorithm.load(STORED / "checkpoints" / f"{name}.zip", device="cpu")
    result = dicegym.match(game, [model, "random"], 6, seed=4, record=tmp_path / "games.jsonl")
    actions = digest(*(played.actions for played in dicegym.read_record(tmp_path / "games.jsonl")))
    assert PINNED[f"checkpoint {name}"] == [result.scores.tolist(), actions]
    assert result.agents[0].name == algorithm.__name__


def gymnasium_digest(env):
    observation, info = env.reset(seed=3)
    seen = [observation]
    for step in range(150):
        *outcome, info = env.step(fixed_choice(info["action_mask"], step))
        seen += [*outcome, info["action_mask"]]
        if outcome[2] or outcome[3]:
            observation, info = env.reset()
            seen.append(observation)
    return digest(*seen)


def test_a_stored_env_spec_makes_the_same_env():
    spec = EnvSpec.from_json((STORED / "env-spec.json").read_text())
    assert PINNED["env spec"] == gymnasium_digest(gymnasium.make(spec))
    assert gymnasium.make_vec(spec, 2, "vector_entry_point").reset(seed=0)[0].shape[0] == 2


@pytest.mark.parametrize("game", MODULES)
def test_a_gymnasium_env_gives_the_same_episodes(game):
    assert PINNED[f"gymnasium {game}"] == gymnasium_digest(gymnasium.make(GYMNASIUM[game]))


@pytest.mark.parametrize("game", MODULES)
def test_a_vector_env_gives_the_same_episodes(game):
    envs = gymnasium.make_vec(GYMNASIUM[game], 4)
    observations, infos = envs.reset(seed=3)
    seen = [observations]
    for step in range(150):
        *outcome, infos = envs.step(np.array([fixed_choice(m, step) for m in infos["action_mask"]]))
        seen += [*outcome, infos["action_mask"]]
    assert PINNED[f"vector {game}"] == digest(*seen)


@pytest.mark.parametrize("game", MODULES)
def test_an_aec_env_gives_the_same_episode_from_a_snapshot(game):
    env = MODULES[game].env(num_players=3, reward="margin")
    env.reset(seed=2, options={"slot": 3, "episode": 1})
    env.restore(env.snapshot(), seed=1)
    seen = []
    for step, agent in enumerate(env.agent_iter(200)):
        observation, reward, terminated, truncated, _ = env.last()
        seen += [agent, observation["observation"], observation["action_mask"], reward, env.state()]
        env.step(
            None if terminated or truncated else fixed_choice(observation["action_mask"], step)
        )
    assert PINNED[f"aec {game}"] == digest(*seen)


@pytest.mark.parametrize("kind", ["aec", "parallel"])
@pytest.mark.parametrize("game", MODULES)
@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo 1.26 has no registry.")
def test_pettingzoo_makes_an_env_from_its_id(kind, game):
    env = pettingzoo.make(kind, f"dicegym/{game}-v0", num_players=3)
    assert (env.metadata["name"], len(env.possible_agents)) == (f"{game}_v0", 3)


@pytest.mark.parametrize("features", ["full", "raw"])
@pytest.mark.parametrize("variant", ["classic", "mixx-a", "mixx-b", "snowman"])
def test_a_batch_gives_the_same_steps(variant, features):
    game, rules = ("snowman", {}) if variant == "snowman" else ("qwixx", {"sheet": variant})
    batch = dicegym.make_batch(game, 8, features=features, **rules)
    step, seen = batch.reset(seed=5), []
    for number in range(150):
        masks = step.masks.reshape(16, -1)
        actions = [fixed_choice(mask, number, place) for place, mask in enumerate(masks)]
        step = batch.step(np.reshape(actions, (8, 2)))
        seen += step[:8]
    assert PINNED[f"batch {variant} {features}"] == digest(*seen)
    assert PINNED[f"layout {game} {features}"] == " ".join(batch.observation_layout)
    assert PINNED["step fields"] == " ".join(step._fields[:9])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("GAME: Qwixx\r\nsteps: 6.4e1\r\nnum_envs: '2'\r\n", "utf-16"),
        ("game: qwixx # café\nsteps: 64\nnum_envs: 2\n", "cp1252"),
    ],
    ids=["utf-16", "cp1252"],
)
def test_a_config_saved_on_windows_trains(tmp_path, text, encoding):
    (path := tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    out = tmp_path / "run"
    result = cli_json("train", path, "--set", "evaluation.games=2", "--seed", 3, "--out", out)
    assert (result["game"], result["steps"], result["seed"]) == ("qwixx", 64, 3)
    assert yaml.safe_load((out / "config.yaml").read_text())["num_envs"] == 2


def test_a_stored_finished_suite_is_not_run_again_and_is_reported(tmp_path):
    folder = shutil.copytree(STORED / "finished-suite", tmp_path / "suite")
    result = cli_json("benchmark", folder / "suite.yaml", "--out", folder / "out")
    assert (result["finished"], result["ran"], result["failed"]) == (2, 0, {})
    *cells, _ = PINNED["finished suite"]  # The last had an interval of no width, from two seeds.
    assert cli_json("report", folder / "out")["table"][1] == [*cells, "0.000"]


def test_the_published_scores_of_the_standard_suite_stay(tmp_path):
    cli_json("report", "standard-v0", "--out", tmp_path)
    exported = json.loads((tmp_path / "scores.json").read_text())
    assert exported == json.loads((STORED / "standard-v0-scores.json").read_text()) | {
        "warnings": []
    }


@pytest.mark.parametrize(
    ("agent", "game", "rules", "name"),
    [
        ("random", "qwixx", {}, "Random"),
        ("heuristic", "qwixx", {}, "Heuristic"),
        ("genetic", "qwixx", {}, "Genetic"),
        ("ppo", "qwixx", {}, "Network"),
        ("expert", "qwixx", {}, "Expert"),
        ("optimal", "qwixx", SHORT, "Optimal"),
        ("heuristic", "snowman", {}, "Heuristic"),
        ("ppo", "snowman", {}, "Network"),
        ("equilibrium", "snowman", SMALL, "Equilibrium"),
    ],
)
def test_a_result_calls_a_loaded_agent_by_its_type(agent, game, rules, name):
    result = dicegym.match(game, [dicegym.load_agent(agent, game, **rules), agent], 2, **rules)
    assert [each.name for each in result.agents] == [name, agent]
