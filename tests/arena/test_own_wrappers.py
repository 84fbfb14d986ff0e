"""An agent plays behind its own wrappers, and its rivals behind theirs."""

import itertools
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

import dicegym
from dicegym.envs import qwixx_v0
from harness import EVALUATION_SEED
from tabletop import SHORT
from wrappers_for_tests import Doubled, Passing, Reversed

TINY = {"game": "qwixx", "steps": 128, "num_envs": 4, "evaluation": {"games": 12, "times": 1}}


class Fading(BaseParallelWrapper):
    """Keeps state: the observation is mixed with the earlier ones."""

    def __init__(self, env, keep=0.5):
        super().__init__(env)
        self.keep = keep

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed, options=options)
        self._mix = dict.fromkeys(seen, 0)
        return self._mixed(seen), infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return self._mixed(seen), *rest

    def _mixed(self, seen):
        self._mix = {a: self.keep * self._mix[a] + o["observation"] / 2 for a, o in seen.items()}
        return {a: {**o, "observation": self._mix[a]} for a, o in seen.items()}


class Shifted(BaseParallelWrapper):
    """Puts `by` unusable actions before the game's."""

    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def action_space(self, agent):
        return spaces.Discrete(self.env.action_space(agent).n + self.by)

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed, options=options)
        return self._shifted(seen), infos

    def step(self, actions):
        assert min(actions.values()) >= self.by
        seen, *rest = self.env.step({a: action - self.by for a, action in actions.items()})
        return self._shifted(seen), *rest

    def _shifted(self, seen):
        return {
            a: {**o, "action_mask": np.pad(o["action_mask"], (self.by, 0))} for a, o in seen.items()
        }


class Mirrored(BaseWrapper):
    """Tic-tac-toe with its cells numbered backwards."""

    def observe(self, agent):
        seen = self.env.observe(agent)
        return {
            "observation": seen["observation"][::-1, ::-1],
            "action_mask": seen["action_mask"][::-1],
        }

    def step(self, action):
        self.env.step(None if action is None else 8 - action)


class First:
    def act(self, observations, masks):
        return masks.argmax(1)


class Last:
    def act(self, observations, masks):
        return masks.shape[1] - 1 - masks[:, ::-1].argmax(1)


@pytest.mark.parametrize(
    ("wrapper", "rules"),
    [(Reversed, {}), (Fading, {}), (Doubled, {"mask_in": "info", "features": "raw"})],
)
def test_a_run_scores_in_a_match_what_its_evaluation_says(tmp_path, wrapper, rules):
    path = f"{wrapper.__module__}:{wrapper.__name__}"
    said = dicegym.train.run(TINY | {"wrappers": [path], "rules": rules}, tmp_path)["evaluation"]
    with pytest.raises(dicegym.InputError, match=rf"{path}.*wrappers=\["):
        dicegym.load_agent(tmp_path, "qwixx")
    with pytest.raises(dicegym.InputError, match=path):
        dicegym.load_agent(tmp_path, "qwixx", wrappers=[Passing])
    for given in (wrapper, path):
        agent = dicegym.load_agent(tmp_path, "qwixx", wrappers=[given])
        mine = dicegym.match("qwixx", [agent, said["opponent"]], 12, EVALUATION_SEED).agents[0]
        assert (mine.name, mine.mean_score_ci) == (str(tmp_path), said["mean_score_ci"])


@pytest.mark.slow
def test_regret_behind_wrappers_is_the_runs_own(tmp_path):
    rules = {"num_players": 1, **SHORT}
    config = TINY | {"wrappers": [f"{__name__}:Fading"], "rules": rules}
    said = dicegym.train.run(config, tmp_path)["evaluation"]
    agent = dicegym.load_agent(tmp_path, "qwixx", wrappers=[Fading], **rules)
    graded = dicegym.grade("qwixx", agent, 12, EVALUATION_SEED, **SHORT)
    assert graded.regret == pytest.approx(said["regret"])


def test_the_same_wrapper_with_other_attributes_needs_transfer(tmp_path):
    dicegym.train.run(TINY | {"wrappers": [f"{__name__}:Fading"]}, tmp_path)
    other = [partial(Fading, keep=0.25)]
    with pytest.raises(dicegym.InputError, match=r"Fading with other attributes.*transfer"):
        dicegym.load_agent(tmp_path, "qwixx", wrappers=other)
    with pytest.raises(dicegym.InputError, match="the env has Fading, Reversed"):
        dicegym.load_agent(tmp_path, "qwixx", wrappers=[Fading, Reversed])
    with pytest.warns(dicegym.ResultWarning, match="other attributes"):
        dicegym.load_agent(tmp_path, "qwixx", wrappers=other, transfer=True)


class Numbered(Reversed):
    """Has an attribute that differs in every env."""

    count = itertools.count()

    def __init__(self, env):
        super().__init__(env)
        self.number = next(self.count)


def test_an_attribute_that_differs_in_every_env_is_not_held_against_an_agent(tmp_path):
    result = dicegym.train.run(TINY | {"wrappers": [f"{__name__}:Numbered"]}, tmp_path)
    agent = dicegym.load_agent(tmp_path, "qwixx", wrappers=[Numbered])
    assert result["warnings"] == dicegym.match("qwixx", [agent, "random"], 2).warnings == []
    dicegym.to_sb3(lambda: Numbered(qwixx_v0.parallel_env()), 2, tmp_path)


@pytest.mark.parametrize("game", ["qwixx", "snowman"])
def test_rivals_that_number_their_actions_differently_play_the_same_game(game, tmp_path):
    rules = {"num_players": 3} | ({"max_cycles": 50} if game == "snowman" else {})
    plain = [First(), "random", "heuristic"]
    wrapped = [
        dicegym.load_agent(agent, game, wrappers=[partial(Shifted, by=by)], **rules)
        for agent, by in zip(plain, (3, 70), strict=False)
    ]
    dicegym.match(game, plain, 9, record=tmp_path / "plain", **rules)
    dicegym.match(game, [*wrapped, "heuristic"], 9, record=tmp_path / "wrapped", **rules)
    assert (tmp_path / "plain").read_text() == (tmp_path / "wrapped").read_text()


def test_wrappers_work_in_another_game():
    mirrored = dicegym.load_agent(First(), tictactoe.env, wrappers=[Mirrored])
    results = [dicegym.match(tictactoe.env, [a, "random"], 40) for a in (mirrored, Last())]
    assert np.array_equal(results[0].scores, results[1].scores)


def test_a_run_in_another_game_needs_its_wrappers(tmp_path):
    game = "pettingzoo.classic.tictactoe.tictactoe:env"
    dicegym.train.run(TINY | {"game": game, "wrappers": [f"{__name__}:Mirrored"]}, tmp_path)
    with pytest.raises(dicegym.InputError, match=r"Mirrored.*wrappers=\["):
        dicegym.load_agent(tmp_path, game)
    dicegym.load_agent(tmp_path, game, wrappers=[Mirrored])


@pytest.mark.parametrize(
    ("game", "make_env", "wrapper", "twin"),
    [
        ("qwixx", qwixx_v0.parallel_env, partial(Shifted, by=2), First()),
        ("qwixx", lambda: Reversed(qwixx_v0.parallel_env()), partial(Shifted, by=2), First()),
        (tictactoe.env, tictactoe.env, Mirrored, Last()),
    ],
)
def test_an_opponent_plays_behind_its_wrappers_also_from_mid_game(game, make_env, wrapper, twin):
    def seen_against(opponent):
        venv = dicegym.to_sb3(make_env, 3, opponent, seed=0)
        seen = [venv.reset()]
        for step in range(40):
            if step % 7 == 1:
                venv.set_opponents(opponent)
            seen.append(venv.step(venv.action_masks().argmax(1))[0])
        return seen

    wrapped = dicegym.load_agent(First(), game, wrappers=[wrapper])
    assert np.array_equal(seen_against(wrapped), seen_against(twin))


def test_a_gymnasium_opponent_plays_behind_its_wrappers():
    def last_seen(opponent):
        env = gymnasium.make("dicegym/Qwixx-v0", opponents=opponent)
        _, info = env.reset(seed=1)
        while "score" not in info:
            seen, *_, info = env.step(int(info["action_mask"].argmax()))
        return seen

    wrapped = dicegym.load_agent(First(), "qwixx", wrappers=[partial(Shifted, by=2)])
    assert np.array_equal(last_seen(wrapped), last_seen(First()))


class Skipping(BaseParallelWrapper):
    def step(self, actions):
        self.env.step(actions)
        return self.env.step(actions)


class Hasty(BaseParallelWrapper):
    def step(self, actions):
        seen, rewards, ended, _, infos = self.env.step(actions)
        return seen, rewards, ended, dict.fromkeys(ended, True), infos


class SameDice(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        return self.env.reset(seed=7)


class Underhand(BaseParallelWrapper):
    def step(self, actions):
        result = self.env.step(actions)
        self.env.unwrapped.restore(self.env.unwrapped.snapshot(), seed=1)
        return result


@pytest.mark.parametrize("wrapper", [Skipping, Hasty, SameDice, Underhand])
def test_a_wrapper_that_changes_the_game_is_refused_by_name(wrapper):
    with pytest.raises(dicegym.InputError, match=f"{wrapper.__name__}.*the game itself"):
        dicegym.match("qwixx", ["random", "heuristic"], 2, wrappers={"random": [wrapper]})


def test_exploitability_behind_wrappers_is_refused_by_name():
    with pytest.raises(dicegym.InputError, match="Passing"):
        dicegym.grade("snowman", dicegym.load_agent("ppo", "snowman", wrappers=[Passing]))


def test_an_agent_that_needs_plain_observations_is_refused_wrappers_that_change_them():
    with pytest.raises(dicegym.InputError, match="plain observations"):
        dicegym.match("qwixx", ["ppo", "random"], 4, wrappers={"ppo": [Reversed]})


class Alternating:
    """Has memory: it plays its first and its last legal action by turns."""

    def reset(self, where):
        self.choices = np.where(where, 0, getattr(self, "choices", 0))

    def act(self, observations, masks):
        self.choices += masks.sum(1) > 1
        return np.where(self.choices % 2, First().act(None, masks), Last().act(None, masks))


def test_an_agent_keeps_its_memory_behind_wrappers():
    wrapped = dicegym.load_agent(Alternating(), "qwixx", wrappers=[partial(Shifted, by=2)])
    results = [dicegym.match("qwixx", [agent, "random"], 8) for agent in (wrapped, Alternating())]
    assert results[0].agents == results[1].agents
    with pytest.raises(dicegym.InputError, match="memory"):
        dicegym.match("qwixx", [wrapped, wrapped.agent], 2)
