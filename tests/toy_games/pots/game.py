from types import MappingProxyType

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import jit_inline
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.core.game import Field, Game, make_rules_dtype
from dicegym.envs.core.kernels import TERMINATED, GameKernels, header
from dicegym.envs.core.rng import below, draw

PASS, TAKE = range(2)
MAX_PLAYERS, ROLLS = 3, 12


@jit_inline
def start(state, rules):
    for seat in range(rules.num_players):
        state.score[seat] = state.taken[seat] = 0
    state.die = 1 + below(draw(state.key, 0, 0), 6)


@jit_inline
def legal_actions(state, rules, seat):
    return (1 << PASS) | ((state.taken[seat] < rules.takes) << TAKE)


@jit_inline
def _play(state, rules, actions, points):
    best = 0
    for seat in range(rules.num_players):
        state.taken[seat] += actions[seat] == TAKE
        state.score[seat] += points * (actions[seat] == TAKE)
        best = max(best, state.score[seat])
    state.die = 1 + below(draw(state.key, 0, state.steps + 1), 6)
    if state.steps + 1 == ROLLS:
        state.status = TERMINATED
        for seat in range(rules.num_players):
            state.winners |= (state.score[seat] == best) << seat


@jit_inline
def play(state, rules, actions):
    _play(state, rules, actions, state.die)


@jit_inline
def play_without_sixes(state, rules, actions):
    _play(state, rules, actions, state.die % 6)


@jit_inline
def observe(state, rules, seat, out):
    out[rules.at.die], out[rules.at.rolls] = state.die / 6, state.steps / ROLLS
    for offset in range(rules.num_players):
        player = seat_after(seat, offset, rules.num_players)
        out[rules.at.taken + offset] = state.taken[player] / rules.takes
        out[rules.at.pots + offset] = state.score[player] / (6 * rules.takes)
    if len(out) > rules.raw_size:
        out[rules.at.high] = state.die > 3


class Pots(Game):
    defaults = MappingProxyType({"num_players": 2, "takes": 3})
    num_actions, idle_action = 2, PASS
    kernels = GameKernels(start, legal_actions, play, observe, num_actions)
    state_dtype = np.dtype(
        [*header(MAX_PLAYERS), ("taken", "i1", MAX_PLAYERS), ("die", "i1")], align=True
    )
    rules_dtype = make_rules_dtype(["die", "rolls", "taken", "pots", "high"], [("takes", "i8")])
    is_parallelizable, needs_mixed_play, render_fps = True, False, 2

    def _check_rules(self, rules):
        limits = {"num_players": (2, MAX_PLAYERS), "takes": (1, ROLLS)}
        return {name: checks.integer(name, rules[name], *span) for name, span in limits.items()}

    def _fields(self):
        return [
            Field("die", 1, "pips, over 6"),
            Field("rolls", 1, "rolls so far, over 12"),
            Field("taken", self.num_players, "for each player: rolls taken, over `takes`"),
            Field("pots", self.num_players, "for each player: points, over the most there can be"),
            Field("high", 1, "1 for a four, five or six", derived=True),
        ]

    def _write_position(self, state):
        players = {name: state[name][: self.num_players].tolist() for name in ("taken", "score")}
        return {"die": int(state["die"]), "steps": int(state["steps"]), **players}

    def _read_position(self, state, position):
        state["die"], state["steps"] = position["die"], position["steps"]
        for name in ("taken", "score"):
            state[name][: self.num_players] = position[name]

    def _name_action(self, action):
        return ("pass", "take")[action]

    def score_range(self):
        return 0, 6 * self.rules["takes"]

    def describe_action(self, state, seat, action):
        return self.action_names[action]

    def text(self, state, names):
        return str(self._write_position(state))

    def picture(self, state, names):
        return np.full((16, 16, 3), 40 * int(state["die"]), np.uint8)


class PotsV1(Pots):
    kernels = GameKernels(start, legal_actions, play_without_sixes, observe, Pots.num_actions)
