"""Seeded random play, held against the rules as stated here in plain Python."""

import numpy as np
import pytest

import dicegym
from dicegym.envs.qwixx.sheets import SHEETS
from tabletop import MODULES, TABLES, random_actions

CUSTOM = ["R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12", "R7 Y2 G3 B4 R5 Y6 G8 B9 R10 Y11 R12"] * 2
VARIANTS = [
    *((game, {"num_players": n}) for game, n in TABLES),
    ("qwixx", {"sheet": "mixx-a", "marks_to_lock": 1, "locks_to_end": 4}),
    ("qwixx", {"sheet": "mixx-b", "marks_to_lock": 0, "penalties_to_end": 9, "num_players": 3}),
    ("qwixx", {"sheet": CUSTOM, "marks_to_lock": 2, "row_points": range(-3, 10)}),
    ("snowman", {"distance": 1, "points_to_win": 2, "max_cycles": 60, "num_players": 4}),
]
FACES = ["bottom", "middle", "head", "wild", "snowball", "arrow", "spent"]


def cells_of(rules):
    rows = SHEETS[rules["sheet"]] if isinstance(rules["sheet"], str) else rules["sheet"]
    return [[("RYGB".index(cell[0]), int(cell[1:])) for cell in row.split()] for row in rows]


def qwixx_legal(position, seat, rules):
    cells, dice = cells_of(rules), position["dice"]
    closed = [
        any(row[-1][1] in s["rows"][r] for s in position["sheets"]) for r, row in enumerate(cells)
    ]
    removed = {row[-1][0] for row, shut in zip(cells, closed, strict=True) if shut}
    actions = {44}
    for r, row in enumerate(cells):
        crossed = position["sheets"][seat]["rows"][r]
        for column, (colour, number) in enumerate(row):
            if closed[r] or any(later in crossed for _, later in row[column:]):
                continue
            if column == 10 and len(crossed) < rules["marks_to_lock"]:
                continue
            if position["phase"] == "white":
                fits = number == dice[0] + dice[1]
            else:
                usable = position["phase"] == "color" and colour not in removed
                fits = (
                    usable and seat == position["active"] and number - dice[2 + colour] in dice[:2]
                )
            if fits:
                actions.add(11 * r + column)
    return actions


def qwixx_scores(position, rules):
    lasts = [row[-1][1] for row in cells_of(rules)]
    return [
        sum(
            rules["row_points"][len(row) + (last in row)]
            for row, last in zip(s["rows"], lasts, strict=True)
        )
        - rules["penalty_points"] * s["penalties"]
        for s in position["sheets"]
    ]


def snowman_legal(position, seat, rules):
    players = position["players"]
    stack, loose = players[seat]["stack"], players[seat]["loose"]
    assert len(stack) + len(loose) == 5
    assert loose == sorted(loose, key=FACES.index)
    if players[seat]["fetching"]:
        return {40}
    if loose == ["spent"] * 5:
        return {31}
    actions = set(range(2 ** len(loose)))
    if len(stack) < 3:
        actions |= {a for a, face in ((32, FACES[len(stack)]), (33, "wild")) if face in loose}
    elif "arrow" in loose:
        actions |= {34, 35, 36}
    for offset in range(1, len(players)):
        if "snowball" in loose and len(players[(seat + offset) % len(players)]["stack"]) >= 2:
            actions.add(36 + offset)
    return actions | ({41} if stack else set())


def mixed_play(game, rules, games, steps, **keywords):
    """Mostly the heuristic, which gets to the late game, with random moves among its own."""
    batch = dicegym.make_batch(game, games, illegal="raise", **rules, **keywords)
    bot, rng = dicegym.load_agent("heuristic", game, **rules), np.random.default_rng(0)
    step = batch.reset(seed=1)
    for _ in range(steps):
        flat = step.observations.reshape(-1, step.observations.shape[2])
        actions = bot.act(flat, step.masks.reshape(len(flat), -1)).reshape(games, -1)
        wild = rng.random(actions.shape) < 0.2
        step = batch.step(np.where(wild, random_actions(rng, step.masks), actions))
        yield batch, step


@pytest.mark.parametrize(("game", "rules"), VARIANTS)
def test_masks_and_scores_follow_from_the_position_and_positions_restore_the_game(game, rules):
    env = MODULES[game].parallel_env(**rules)
    plain_legal = qwixx_legal if game == "qwixx" else snowman_legal
    for batch, step in mixed_play(game, rules, 6, 120):
        for i in range(6):
            position = batch.position(i)
            seen, _ = env.reset(options={"position": position})
            assert env.position() == position
            for seat, agent in enumerate(env.agents):
                assert set(np.flatnonzero(step.masks[i, seat])) == plain_legal(
                    position, seat, env.rules
                )
                assert np.array_equal(seen[agent]["observation"], step.observations[i, seat])
            if game == "qwixx" and not step.terminated[i]:
                assert step.scores[i].tolist() == qwixx_scores(position, env.rules)


@pytest.mark.parametrize(("game", "rules"), VARIANTS)
def test_observations_keep_their_bounds_and_outcomes_add_up(game, rules):
    space = MODULES[game].parallel_env(**rules).observation_space("player_0")["observation"]
    ended = 0
    for batch, step in mixed_play(game, rules, 300, 200):
        over = step.terminated | step.truncated
        ended += over.sum()
        for seen in (step.observations, step.final_observations[over]):
            assert ((space.low <= seen) & (seen <= space.high)).all()
        assert step.masks.any(2).all()
        assert not (step.terminated & step.truncated).any()
        assert step.win_shares.sum(1) == pytest.approx(step.terminated * 1.0)
        if batch.num_players > 1:
            assert np.abs(step.rewards.sum(1)).max() < 1e-12
        best = step.scores == step.scores.max(1, keepdims=True)
        assert (step.win_shares[best & step.terminated[:, None]] > 0).all()
    assert ended > 100


@pytest.mark.parametrize("game", MODULES)
def test_score_rewards_add_up_to_the_score(game):
    totals = np.zeros((100, 2))
    for _, step in mixed_play(game, {}, 100, 150, reward="score"):
        totals += step.rewards
        assert np.array_equal(totals, step.scores)
        totals[step.terminated | step.truncated] = 0


def first_dice(seed, **options):
    batch = dicegym.make_batch("qwixx", 60_000, num_players=1, features="raw")
    step = batch.reset(seed=seed)
    if options:
        step = batch.reset()
    return np.rint(step.observations[:, 0, batch.observation_layout["dice"]] * 6).astype(int)


def test_dice_are_uniform_and_neighbouring_seeds_slots_and_episodes_unrelated():
    dice = first_dice(0)
    counts = np.bincount((dice - 1).reshape(-1, 3) @ [36, 6, 1])
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert 140 < chi_squared < 300  # 215 degrees of freedom, at about four deviations.
    next_seed = first_dice(1)
    neighbours = [dice[:-1], dice[1:], next_seed[:-1], first_dice(0, next_episode=True)[:-1]]
    correlations = np.corrcoef(np.hstack(neighbours).T) - np.eye(24)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(60_000)
