"""Generated PettingZoo envs in `to_sb3`, against a plain reading of their scripts."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec
from sb3_contrib import MaskablePPO

import dicegym
from dicegym import InputError, ResultWarning
from dicegym.envs.backends import endless_games
from toy_games.scripted import InTurn, Script, Together


class Lowest:
    def act(self, observations, masks):
        return masks.argmax(1)


def highest(masks):
    return 2 - masks[..., ::-1].argmax(-1)


def by_the_script(script, learner, masked, pays_leavers, skip_forced):
    """The times of the learner's decisions, its reward after each, and everyone's return."""
    returns = dict.fromkeys(np.flatnonzero(script.joins < 99).tolist(), 0)
    times, rewards = [], [0]
    for time in range(max(script.leaves[seat] for seat in returns)):
        for seat in returns:
            mask = script.masks[time, seat] | (not masked)
            if seat in script.playing(time):
                earned = script.pay[time, seat] + (highest if seat == learner else np.argmax)(mask)
                if seat == learner and (mask.sum() > 1 or not skip_forced):
                    rewards += [0] if times else []
                    times.append(time)
            else:
                earned = script.pay[time, seat] * (pays_leavers and time >= script.leaves[seat])
            returns[seat] += earned
            rewards[-1] += earned * (seat == learner)
    return times or [script.leaves[learner]], rewards, returns


def episodes(venv, steps):
    """Each finished episode, as its observations, rewards, masks and infos."""
    seen, under_way = venv.reset(), [[] for _ in range(venv.num_envs)]
    for _ in range(steps):
        masks, before = venv.action_masks(), seen
        seen, rewards, dones, infos = venv.step(highest(masks))
        for i, course in enumerate(under_way):
            course.append((before[i], rewards[i], masks[i], infos[i]))
            if dones[i]:
                yield tuple(zip(*course, strict=True))
                course.clear()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mask_in", [None, "info", "observation"])
def test_the_generated_envs_are_valid(mask_in):
    parallel_api_test(Together(mask_in=mask_in))
    api_test(InTurn(mask_in=mask_in), 20)


@pytest.mark.parametrize("seed", range(90))
def test_the_learner_lives_through_what_the_script_says(seed):
    rng = np.random.default_rng(seed)
    kind = [Together, InTurn, lambda *args: parallel_to_aec(Together(*args))][seed % 3]
    players, mask_in = int(rng.integers(1, 5)), [None, "info", "observation"][seed // 3 % 3]
    pays_leavers, skip_forced = kind is Together and seed % 2 == 0, bool(rng.integers(2))
    make_env = partial(kind, players, mask_in, int(rng.integers(-1, 2)), pays_leavers)
    venv = dicegym.to_sb3(
        make_env, 4, Lowest() if players > 1 else None, seed, skip_forced=skip_forced
    )
    played = list(episodes(venv, 25))
    assert len(played) >= 16
    for seen, rewards, masks, infos in played:
        key, seat = map(int, seen[0][:2])
        script, last = Script(key, players), infos[-1]
        times, earned, returns = by_the_script(script, seat, mask_in, pays_leavers, skip_forced)
        winners = [s for s in returns if returns[s] == max(returns.values())]
        assert np.array_equal(seen, [[key, seat, time] for time in times])
        assert list(rewards) == earned
        assert np.array_equal(masks, script.masks[times, seat] | (not mask_in))
        assert [info["time"] for info in infos] == [*times[1:], script.leaves[seat]]
        assert last["terminal_observation"].tolist() == [key, seat, script.leaves[seat]]
        assert last["TimeLimit.truncated"] == script.truncates[seat]
        assert last["score"] == last["episode"]["r"] == returns[seat]
        assert last["win_share"] == (seat in winners) / len(winners)


def fixed(joins, leaves, kind=Together):
    """Every game has the same comings and goings, and a tick pays 1."""

    def script(seed, players):
        made = Script(seed, players)
        made.joins, made.leaves = np.array(joins), np.array(leaves)
        made.pay = np.ones((9, players))
        return made

    return partial(kind, len(joins), script=script)


def seats_taken(make_env):
    played = episodes(dicegym.to_sb3(make_env, 6, seed=0), 36)
    seats = [int(seen[0][1]) for seen, *_ in played]
    return np.bincount(seats, minlength=3) / len(seats)


def test_the_learner_takes_every_seat_that_is_in_the_game_equally_often():
    assert seats_taken(fixed([0, 0, 99], [3, 3, 99])) == pytest.approx([1 / 2, 1 / 2, 0])
    assert seats_taken(fixed([0, 0, 1], [3, 3, 4])) == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize("kind", [Together, InTurn])
def test_those_who_leave_early_lose_to_the_one_who_stays(kind):
    venv = dicegym.to_sb3(fixed([0, 0, 0], [1, 2, 3], kind), 3, Lowest(), 0)
    venv.reset()
    infos = [info for _ in range(6) for info in venv.step(np.zeros(3, int))[3]]
    ends = {(info["score"], info["win_share"]) for info in infos if "score" in info}
    assert ends == {(1, 0), (2, 0), (3, 1)}


def test_an_env_without_masks_trains():
    model = MaskablePPO("MlpPolicy", dicegym.to_sb3(InTurn, 4), n_steps=16, n_epochs=1).learn(64)
    assert len(model.ep_info_buffer) > 0


class Endless(Together):
    """Its clock stops after the first tick."""

    def step(self, actions):
        self.time = 1
        self.agents = self.playing()
        gone = {agent: agent not in self.agents for agent in actions}
        return {agent: self.observe(agent) for agent in actions}, {}, gone, {}, {}


class EndlessAndForced(Endless):
    def action_space(self, agent):
        return spaces.Discrete(1)


@pytest.mark.parametrize(
    ("joins", "leaves", "kind"),
    [([0, 99], [9, 99], Endless), ([0, 0], [1, 9], Endless), ([0, 0], [9, 9], EndlessAndForced)],
    ids=["absent", "left", "no choice"],
)
def test_a_game_that_goes_on_without_the_learner_is_cut_off(monkeypatch, joins, leaves, kind):
    monkeypatch.setattr(endless_games, "MOST_CYCLES", 150)
    venv = dicegym.to_sb3(fixed(joins, leaves, kind), 2, seed=0)
    with pytest.warns(ResultWarning, match="time limit"):
        venv.reset()
        venv.step(np.zeros(2, int))


def test_an_env_that_keeps_its_finished_agents_is_refused():
    class Clinging(InTurn):
        def _was_dead_step(self, action):
            pass

    with pytest.raises(InputError, match="stays among the agents"):
        list(episodes(dicegym.to_sb3(fixed([0, 0], [1, 3], Clinging), 1), 2))


def test_envs_of_other_shapes_are_refused():
    players = iter([2, 3])
    with pytest.raises(InputError, match=r"2 agents.*3 agents"):
        dicegym.to_sb3(lambda: Together(next(players)), 2)


def test_each_slot_gets_its_own_options_once_and_reports_its_reset_info():
    venv = dicegym.to_sb3(fixed([0, 0], [1, 1], InTurn), 2, seed=0)
    venv.set_options([{"level": np.arange(2)}, {"level": 5}])
    venv.reset()
    assert [np.sum(info["options"]["level"]) for info in venv.reset_infos] == [1, 5]
    venv.step(np.zeros(2, int))
    assert venv.reset_infos == [{"time": 0, "options": None}] * 2
    with pytest.raises(InputError, match="a list of 2"):
        venv.set_options([{}])


def test_attributes_are_read_and_written_through_wrappers():
    venv = dicegym.to_sb3(lambda: parallel_to_aec(BaseParallelWrapper(Together())), 3)
    venv.set_attr("pays_leavers", True, indices=np.int64(1))
    assert [env.unwrapped.pays_leavers for env in venv.backend.envs] == [False, True, False]
    assert venv.get_attr("pays_leavers", [1, -1]) == [True, False]
    assert (venv.has_attr("mask_in"), venv.has_attr("seed")) == (True, False)
    assert venv.env_is_wrapped(BaseParallelWrapper) == [True] * 3
    assert venv.metadata["render_fps"] == 7
    with pytest.warns(ResultWarning, match="no attribute pays_leaver,"):
        venv.set_attr("pays_leaver", True)
