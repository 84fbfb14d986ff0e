"""`to_sb3(learners="all")`, held to the envs that it stands for."""

from functools import partial

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0
from tabletop import MODULES, PLAYER_COUNTS, SHORT, random_actions
from toy_games.scripted import InTurn, Script, Together

BRIEF = {"qwixx": SHORT, "snowman": {"max_cycles": 9}}


@pytest.mark.parametrize("engine", ["auto", "pettingzoo"])
@pytest.mark.parametrize(("game", "players"), PLAYER_COUNTS)
def test_each_slot_is_one_seat_of_the_parallel_env(game, players, engine):
    make_env = partial(MODULES[game].parallel_env, num_players=players, **BRIEF[game])
    venv = dicegym.to_sb3(make_env, 3, seed=4, engine=engine, learners="all")
    assert venv.num_envs == 3 * players
    env, own, rng = make_env(), slice(2 * players, None), np.random.default_rng(0)
    expected, seen, ended = env.reset(seed=4, options={"slot": 2})[0], venv.reset(), 0
    while ended < 2:
        assert np.array_equal(seen[own], [o["observation"] for o in expected.values()])
        masks = venv.action_masks()
        assert np.array_equal(masks[own], [o["action_mask"] for o in expected.values()])
        actions = random_actions(rng, masks)
        seen, rewards, dones, infos = venv.step(actions)
        expected, paid, _, truncated, told = env.step(
            dict(zip(env.agents, actions[own], strict=True))
        )
        assert rewards[own] == pytest.approx([*paid.values()])
        assert dones[own].tolist() == [not env.agents] * players
        if not env.agents:
            for info, agent in zip(infos[own], expected, strict=True):
                assert np.array_equal(info["terminal_observation"], expected[agent]["observation"])
                assert info["TimeLimit.truncated"] == truncated[agent]
                assert info["win_share"] == told[agent]["win_share"]
            expected, ended = env.reset()[0], ended + 1


@pytest.mark.parametrize("kind", [Together, InTurn])
def test_agents_that_come_late_leave_early_or_never_come_get_their_own_returns(kind):
    venv = dicegym.to_sb3(partial(kind, mask_in="info"), 6, seed=0, learners="all")
    keys, checked = venv.reset().reshape(6, 3, 3)[..., 0].max(1), 0
    for _ in range(60):
        masks = venv.action_masks()
        assert masks.any(1).all()
        if kind is InTurn:
            assert ((masks.sum(1) > 1).reshape(6, 3).sum(1) <= 1).all()
        seen, _, dones, infos = venv.step(masks.argmax(1))
        for slot in np.flatnonzero(dones):
            script, seat = Script(int(keys[slot // 3]), 3), slot % 3
            times = [time for time in range(9) if seat in script.playing(time)]
            if times:
                earned = sum(script.pay[t, seat] + script.masks[t, seat].argmax() for t in times)
                assert infos[slot]["episode"]["r"] == earned
                assert infos[slot]["TimeLimit.truncated"] == script.truncates[seat]
                checked += 1
        keys = seen.reshape(6, 3, 3)[..., 0].max(1)
    assert checked > 50


def test_in_our_aec_env_one_seat_moves_at_a_time():
    venv = dicegym.to_sb3(snowman_v0.env, 2, seed=0, learners="all")
    venv.reset()
    choices = []
    for _ in range(6):
        choices.append((venv.action_masks().sum(1) > 1).tolist())
        venv.step(venv.action_masks().argmax(1))
    assert choices[2:4] == [[True, False] * 2, [False, True] * 2]


@pytest.mark.parametrize(
    ("opponents", "held"),
    [("random", 16), (["self", "random"], 8), ({"self": 1, "random": 0}, 0), ("self", 0)],
)
def test_an_opponents_slot_has_no_choice_and_repeats_the_learners_episode(opponents, held):
    make_env = partial(qwixx_v0.parallel_env, num_players=3, illegal="raise")
    venv = dicegym.to_sb3(make_env, 8, opponents, seed=0, learners="all")
    venv.reset()
    chose, scored = np.zeros((2, 24), bool)
    for _ in range(100):
        masks = venv.action_masks()
        chose |= masks.sum(1) > 1
        infos = venv.step(np.full(24, 44))[3]  # The learner never crosses.
        for slot in np.flatnonzero(~chose):
            assert infos[slot].get("episode") == infos[slot - slot % 3].get("episode")
        scored |= [info.get("score", 0) % 5 != 0 for info in infos]
    assert (~chose).sum() == held
    assert scored.any() == bool(held)
    assert not scored[chose].any()


@pytest.mark.parametrize("engine", ["auto", "pettingzoo"])
@pytest.mark.parametrize("learners", ["one", "all"])
def test_where_seats_differ_the_learner_sits_in_each(learners, engine):
    make_env = partial(qwixx_v0.parallel_env, variant="connected", illegal="raise")
    venv = dicegym.to_sb3(make_env, 4, "heuristic", 0, learners=learners, engine=engine)
    seen, place = venv.reset(), make_env().observation_layout["seat"]
    seats = []
    for _ in range(150):
        seats.append(seen[venv.view.learns, place].argmax(1))
        seen = venv.step(venv.action_masks().argmax(1))[0]
    assert np.ptp(seats, axis=0).all()


def test_sb3s_evaluation_gives_the_learners_mean():
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 2, "heuristic", learners="all")
    assert evaluate_policy(MaskablePPO("MlpPolicy", venv, seed=0), venv, 8) == (-1, 0)


def test_slots_answer_for_their_own_game():
    variations = [{"penalty_points": points} for points in (1, 2)]
    make_env = partial(qwixx_v0.parallel_env, render_mode="ansi")
    venv = dicegym.to_sb3(make_env, 2, learners="all", rule_variations=variations)
    venv.reset()
    assert [rules["penalty_points"] for rules in venv.get_attr("rules")] == [1, 1, 2, 2]
    assert venv.render() == "\n\n".join(venv.env_method("render", indices=[0, 2]))
    venv.set_options([{"slot": 5}] * 2 + [{"slot": 7}] * 2)
    venv.reset()
    assert venv.backend.states["slot"].tolist() == [5, 7]
    with pytest.raises(dicegym.InputError, match="same options"):
        venv.set_options([{"slot": slot} for slot in range(4)])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"learners": "every"}, "learners"), ({"learners": "all", "skip_forced": True}, "skips no")],
)
def test_wrong_arguments_are_refused(arguments, cause):
    with pytest.raises(dicegym.InputError, match=cause):
        dicegym.to_sb3(qwixx_v0.parallel_env, 2, **arguments)


def test_stock_maskable_ppo_learns_on_it():
    make_env = partial(qwixx_v0.parallel_env, reward="score", illegal="raise")
    venv = dicegym.to_sb3(make_env, 64, learners="all")
    settings = {"n_steps": 16, "batch_size": 512, "n_epochs": 3, "gamma": 0.8, "seed": 0}
    model = MaskablePPO("MlpPolicy", venv, 5e-3, **settings).learn(30_000)
    assert dicegym.match("qwixx", [model, "random"], 400).agents[0].win_rate > 0.6


@pytest.mark.parametrize("learners", ["one", "all"])
@pytest.mark.parametrize("game", MODULES)
def test_shaping_changes_a_discounted_return_by_the_potentials_at_its_ends_alone(game, learners):
    rules = {"distance": 2, "points_to_win": 1, "max_cycles": 15} if game == "snowman" else {}
    make_env = partial(MODULES[game].parallel_env, **rules)
    plain, shaped = (dicegym.to_sb3(make_env, 8, "heuristic", 0, learners=learners) for _ in "ab")
    shaped.shape_rewards(2.0, 0.9)
    layout, bot = make_env().observation_layout, dicegym.load_agent("heuristic", game, **rules)

    def potential(seen):
        weights = plain.backend.game.spec.potential.items()
        return 2 * sum(w * np.subtract(*seen[layout[f]].reshape(2, -1).sum(1)) for f, w in weights)

    seen, _ = plain.reset(), shaped.reset()
    first, extra, discounts, ends = {}, {}, {}, set()
    for _ in range(120):
        masks = plain.action_masks()
        for slot in np.flatnonzero(masks.sum(1) > 1).tolist():
            discounts[slot] = 0.9 * discounts[slot] if slot in first else 1
            first.setdefault(slot, potential(seen[slot]))
        actions = bot.act(seen, masks)
        (seen, rewards, dones, infos), other = plain.step(actions), shaped.step(actions)
        for slot in [*first]:
            extra[slot] = extra.get(slot, 0) + discounts[slot] * (other[1] - rewards)[slot]
            if dones[slot]:
                cut_off = infos[slot]["TimeLimit.truncated"]
                last = (
                    cut_off * 0.9 * discounts[slot] * potential(infos[slot]["terminal_observation"])
                )
                assert extra.pop(slot) == pytest.approx(last - first.pop(slot), abs=1e-4)
                assert other[3][slot]["episode"]["r"] == infos[slot]["episode"]["r"]
                ends.add(cut_off)
    assert ends == {False, game == "snowman"}


@pytest.mark.parametrize("engine", ["auto", "pettingzoo"])
def test_steps_taken_counts_only_the_learners_real_choices(engine):
    make_env = partial(qwixx_v0.parallel_env, num_players=3)
    venv = dicegym.to_sb3(make_env, 4, ["self", "heuristic"], 0, engine=engine, learners="all")
    venv.reset()
    choices = 0
    for _ in range(30):
        choices += ((masks := venv.action_masks()).sum(1) > 1).sum()
        venv.step(masks.argmax(1))
    assert venv.steps_taken == choices < 30 * 8
    assert not venv.later_opponents
    venv.set_opponents("random")
    assert venv.later_opponents == {"random"}
