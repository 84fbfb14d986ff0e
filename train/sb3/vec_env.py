"""A PettingZoo env as a Stable-Baselines3 `VecEnv`. All training goes through it."""

import itertools
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from dicegym.agents.base import SELF
from dicegym.agents.mixture import Mixture
from dicegym.agents.opponents import bind_opponent, for_each_seat
from dicegym.agents.sources import AgentSource, name_of
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import warn
from dicegym.common.unpickling import WritesItsArrays
from dicegym.envs.adapters.description import EnvDescription, MakeEnv
from dicegym.envs.backends.open_envs import Follows, OpenEnvs, learner_view, open_envs
from dicegym.envs.backends.pettingzoo_backend import Info
from dicegym.envs.core.provenance import provenance_of
from dicegym.envs.core.rng import seed_bits
from dicegym.envs.kwargs import RuleVariations
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.stepping.engine import MAX_GAMES, Engine
from dicegym.envs.stepping.start_states import StartStates, set_start_states
from dicegym.train.sb3.envs.env_access import EnvAccess
from dicegym.train.sb3.envs.game_envs import GameEnvs, with_variations
from dicegym.train.sb3.envs.step_counter import count_as_one_learner
from .shaping import Shaping

ENGINES = ("auto", "pettingzoo")
LEARNERS = ("one", "all")


def to_sb3(
    make_env: MakeEnv,
    num_envs: int = 256,
    opponents: AgentSource = None,
    seed: int | None = None,
    *,
    engine: str = "auto",
    skip_forced: bool | None = None,
    rule_variations: RuleVariations | None = None,
    learners: str = "one",
    start_states: StartStates | None = None,
) -> "SeatVecEnv":
    """Make an SB3 `VecEnv` in which each row is one seat of a PettingZoo game.

    Our envs run as one batch if `make_env` returns the same unwrapped env every time, adds or
    patches no attribute, keeps no reference to the envs, and does not ask for
    `render_mode="human"`. To check that, it is called once for each game, unless it is one of our
    own functions or a `partial` of one. A batch lacks what only single envs have, such as
    `unwrapped`, `agent_selection` and scripted rolls. Pass `engine="pettingzoo"` if you need those.

    Behind wrappers, built-in opponents see the game's own observations, and trained agents see what
    they saw in training. Snapshots of the learner, and your own objects with `act`, see the wrapped
    observations.

    In a third-party game, the learner waits if its agent joins late. If that agent never appears,
    the same seed is played again with the learner as one of the starting agents. If the learner
    leaves early, the others finish the game within its last step, and that step also gets any
    rewards that arrive later. A game is cut off after 10,000 cycles without a move for the learner.
    Once that has happened, a game that the learner has left is cut off after 100 cycles.

    Args:
        make_env: Makes a PettingZoo env with discrete actions, AEC or Parallel, wrapped as you
            like. Observations are flattened to float32 vectors. Masks are optional.
        num_envs: The number of games in play.
        opponents: See `SeatVecEnv.set_opponents`. The default is `"heuristic"` in our games and
            `"random"` in others, and `"self"` where all seats learn. With one learner,
            `"self"` needs the `SelfPlay` callback.
        seed: Game `i` uses this seed's `i`-th stream of random numbers, called slot `i`. If the SB3
            model has a `seed`, that seed is used instead.
        engine: `"auto"` runs our unwrapped envs as one batch if they are all alike, with the same
            trajectories. `"pettingzoo"` steps them one by one.
        skip_forced: Play the learner's move automatically where only one move is legal. That is the
            default with one learner. Where all seats learn, no step is skipped.
        rule_variations: Rules that differ between the games, as for `make_batch`, on top of those
            of `make_env`. `make_env` must then make one of our envs, unwrapped.
        learners: With `"one"`, each game has one row. With `"all"`, each seat has the row `game *
            players + seat`. If a seat is held by an opponent, or is not to move, its row has one
            legal action, which is ignored. In an AEC env, only one seat moves at each step.
        start_states: States that episodes start from instead of the opening, as for `make_batch`.
            The env must be one of our games, and may be wrapped.

    Returns:
        The `VecEnv`, with `action_masks` for `MaskablePPO`.

    Raises:
        InputError: The env's actions are not discrete, its agents' spaces differ, or solitaire
            is given opponents.
    """
    if not callable(make_env):
        raise invalid_value("make_env", make_env, "a function that makes the env")
    count = checks.integer("num_envs", num_envs, 1, MAX_GAMES)
    may_batch = checks.choice("engine", engine, ENGINES) == "auto"
    all_seats = checks.choice("learners", learners, LEARNERS) == "all"
    skips = not all_seats if skip_forced is None else checks.flag("skip_forced", skip_forced)
    if all_seats and skips:
        raise InputError('learners="all" skips no step. IPPO itself leaves out the forced moves')
    follows: Follows = "turns" if all_seats else "choices" if skips else "own steps"
    opened = open_envs(make_env, count, follows if may_batch else "envs")
    if rule_variations is not None:
        opened = with_variations(opened, rule_variations)
    venv = SeatVecEnv(opened, make_env if rule_variations is None else None, skips, all_seats)
    venv.set_start_states(start_states)
    backend = venv.backend
    default = SELF if all_seats else venv.description.default_opponent
    if backend.num_players == 1 and opponents not in (None, default, [], ()):
        raise InputError("solitaire has no opponents: leave them out, or set num_players")
    venv.set_opponents(default if opponents is None else opponents)
    venv._opponents = opponents
    venv.later_opponents.clear()
    if skips:
        count_as_one_learner(venv, opened.envs)
    if seed is not None:
        venv.seed(seed)
    return venv


class SeatVecEnv(WritesItsArrays, EnvAccess):
    """The `VecEnv` that `to_sb3` makes.

    `infos` and `reset_infos` have the env's keys for the learner, as of its next decision. In our
    games, a step's mask comes only from `action_masks`. If the learner leaves a game early, its
    last observation, its info and `TimeLimit.truncated` are from that moment. The row of an
    opponent or of an absent agent repeats a learner's `episode`, so that SB3's averages are those
    of the learner.

    `get_attr`, `has_attr`, `env_method` and `set_attr` reach the outermost wrapper that has the
    name, or else the env. They cannot call a single env's `reset`, `step` or `restore`. `render`
    gives one tiled image under `rgb_array`, and each row's text under `ansi`.
    """

    def __init__(
        self, opened: OpenEnvs, make_env: MakeEnv | None, skip_forced: bool, all_seats: bool
    ) -> None:
        self._envs = GameEnvs.of(opened)
        self.backend = backend = opened.backend
        self.steps_taken = self.games_played = 0
        self.seed_offset = 0
        """Added to a user's seed, so that training games never overlap with evaluation games."""
        self.env_seconds = 0.0
        """The time spent in `step`, without the time that the opponents' networks took."""
        first = opened.envs[0]
        self.render_mode = getattr(first, "render_mode", None)
        self.all_seats_learn = all_seats
        self.view = learner_view(backend, all_seats, skip_forced)
        is_engine = isinstance(backend, Engine)
        space = (
            backend.game.space(backend.config.features)
            if isinstance(backend, Engine)
            else backend.space
        )
        env = EnvDescription.of_env(first, "the env", None, None if is_engine else make_env)
        if env.config and (game := backend.game):
            rules_vary = bool(make_env and game.variations)
            env = replace(env, config=replace(env.config, game=game), rules_vary=rules_vary)
        self.description = replace(env, provenance=provenance_of(space) or env.provenance)
        """Describes all the games together, with every set of rules that they have."""
        self._rows_per_game = self.view.rows_per_game
        count = backend.num_games * self._rows_per_game
        self._shaping: Shaping | None = None
        self._next_seed: int | None = None
        self._awaits_self = False
        self._opponents: AgentSource = None
        self.later_opponents: set[str] = set()
        """The `opponent_names` of all that `set_opponents` has seated since `to_sb3` returned."""
        self._returns = np.zeros(count)
        self._lengths = np.zeros(count, np.int64)
        self._illegal = self._decisions = 0
        self._first_masks = np.zeros((count, backend.out.masks.shape[2]), np.int8)
        self._unread = np.zeros(count, bool)
        """The rows whose first mask has not been put into `reset_infos` yet."""
        self._created = time.time()
        super().__init__(count, space, spaces.Discrete(backend.out.masks.shape[2]))
        self.metadata = {**self.metadata, **getattr(first, "metadata", {})}

    @property
    def opponents(self) -> AgentSource:
        """The opponents as they were given to `to_sb3`."""
        return self._opponents

    @opponents.setter
    def opponents(self, opponents: AgentSource) -> None:
        raise InputError("opponents cannot be set: call set_opponents")

    def set_opponents(self, opponents: AgentSource) -> None:
        """Change who sits in the other seats, also in the games under way.

        Args:
            opponents: One agent for all those seats, or a list with one for each. A mapping from
                agents to weights stands for their `Mixture`.

        Raises:
            InputError: An agent does not fit the game.
        """
        seats = self.backend.num_players - 1
        self.view.set_opponents(for_each_seat(opponents, seats, self._bind))
        self.later_opponents |= opponent_names(opponents)
        wants_self = any(for_each_seat(opponents, seats, has_self))
        self._awaits_self = wants_self and not self.all_seats_learn

    def _bind(self, agent: AgentSource, name: str | None = None) -> BoundAgent | None:
        """Bind an opponent. With one learner, `"self"` plays at random until `SelfPlay` starts."""
        name = name or name_of(agent)
        if isinstance(agent, Mixture):
            return agent._bind_members(name, self._bind)
        if is_self(agent) and self.all_seats_learn:
            return None
        return bind_opponent("random" if is_self(agent) else agent, self.description, name=name)

    def set_start_states(self, start_states: StartStates | None) -> None:
        """Replace the states that episodes start from. Games in play go on as they are.

        Args:
            start_states: A simulator's states, or a list of positions. `None` goes back to the
                game's opening.

        Raises:
            InputError: The list is empty, or a state is invalid, finished or has other rules.
        """
        backend = self.backend
        engines = [backend] if isinstance(backend, Engine) else backend.engines
        set_start_states(engines, start_states)

    def shape_rewards(self, scale: float, gamma: float) -> None:
        """Add the game's `Shaping` to the rewards, but not to the episodes' returns."""
        game = self.backend.game
        if game is None or not game.spec.potential:
            raise InputError("shaping needs one of dicegym's games")
        places = self.view.places(np.arange(self.num_envs))
        self._shaping = Shaping(self.backend, game, places, scale, gamma)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seed of the next `reset`, where game `i` plays slot `i`. `None` draws a seed."""
        drawn = np.random.randint(2**32, dtype=np.int64) if seed is None else seed  # noqa: NPY002
        drawn = checks.integer("seed", drawn, 0)
        self._next_seed = drawn + (self.seed_offset if drawn < 2**32 else 0)
        return [self._next_seed] * self.num_envs

    def set_options(self, options: Any = None) -> None:
        """Give the next `reset` one dict of options, or a list with one for each row."""
        listed = isinstance(options, list | tuple)
        each = options if listed else [options] * self.num_envs
        if len(each) != self.num_envs or not all(isinstance(o, Mapping | None) for o in each):
            raise invalid_value("options", options, f"a dict, or a list of {self.num_envs}")
        width = self._rows_per_game
        if any(not _same(o, each[i - i % width]) for i, o in enumerate(each)):
            raise InputError("the rows of one game must have the same options")
        super().set_options([dict(o or {}) for o in each] if listed else dict(options or {}))

    def reset(self) -> Array:
        seed, env_ids = self._next_seed, self.backend.all_env_ids
        if not any(self._options) or all(o is self._options[0] for o in self._options):
            self.view.reset(seed, self._options[0])
        else:
            if not self.view.started:  # An engine must start all games before it resets some.
                seed = seed_bits(seed)
                self._envs.start(seed)
            for i, options in enumerate(self._options[:: self._rows_per_game]):
                self.view.reset(seed, options, env_ids[i : i + 1])
        self._next_seed = None
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        self._note_starts(np.arange(self.num_envs))
        return self.view.observations()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        if self._awaits_self:
            raise InputError(
                'opponents has "self", but no policy was seated. In a training function, call '
                "task.self_play(venv, agent, steps). With SB3, pass "
                "callback=dicegym.train.SelfPlay() to learn(), or call set_opponents"
            )
        view = self.view
        started = time.perf_counter() - view.dispatcher.table.network_seconds
        steps = view.count_decisions()
        rewards, terminated, truncated, illegal = view.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        self._illegal += int(illegal.sum())
        self._decisions += int(view.learns.sum())
        self.steps_taken += steps
        dones = terminated | truncated
        infos = view.infos()
        for i in np.flatnonzero(illegal).tolist():
            infos[i]["illegal"] = True
        if self._shaping:
            decides = truncated | (np.count_nonzero(view.masks(), axis=1) > 1)
            rewards = rewards + self._shaping.rewards(terminated, decides)
        if dones.any():
            self._restart(np.flatnonzero(dones), infos)
        observations = view.observations()
        self.env_seconds += time.perf_counter() - view.dispatcher.table.network_seconds - started
        return observations, rewards.astype(np.float32), dones, infos

    def _restart(self, rows: Array, infos: list[dict[str, Any]]) -> None:
        """Add the results of these finished rows to their infos, and start their next games."""
        out, places = self.backend.out, self.view.places(rows)
        elapsed = round(time.time() - self._created, 6)
        were_truncated = self.view.was_truncated(rows)
        columns = (rows, self._returns[rows], self._lengths[rows], were_truncated)
        for i, total, length, truncated, score, share, last, mask in zip(
            *(column.tolist() for column in (*columns, out.scores[places], out.win_shares[places])),
            self.backend.observations[places],
            out.masks[places],
            strict=True,
        ):
            if infos[i] and infos[i].get("score", score) != score:
                warn("the last info's \"score\" is the return, and replaces the env's own")
            infos[i] |= {
                "terminal_observation": last,
                "TimeLimit.truncated": truncated,
                "episode": {"r": total, "l": length, "t": elapsed},
                "score": score,
                "win_share": share,
            }
            if truncated:  # The value target of a masked algorithm needs the last mask.
                infos[i]["terminal_action_mask"] = mask if mask.any() else ~mask
        games = places[0][:: self._rows_per_game].copy()
        if opponents := self.view.opponent_names(games):
            learners = games * self._rows_per_game + self.view.seats[games] % self._rows_per_game
            for row, names in zip(learners.tolist(), opponents, strict=True):
                infos[row]["opponents"] = names
        held = self.view.learner_took_part(rows).reshape(-1, self._rows_per_game)
        for game, seat in np.argwhere(~held).tolist():
            # SB3 expects an episode from every row, and averages them. So a row that the learner
            # did not hold repeats the learner's episode.
            other, own = rows[game * self._rows_per_game + np.array([seat, held[game].argmax()])]
            infos[other]["episode"] = infos[own]["episode"].copy()
        self._returns[rows] = self._lengths[rows] = 0
        self.games_played += len(held)
        self.view.restart(games)
        self._note_starts(rows)

    def _note_starts(self, rows: Array) -> None:
        for row, info in self.view.reset_infos(rows).items():
            self._reset_infos[row] = info
        if self.backend.game:
            self._first_masks[rows] = self.backend.out.masks[self.view.places(rows)]
            self._unread[rows] = True
        if self._shaping:
            self._shaping.start(rows)

    @property
    def reset_infos(self) -> list[Info]:
        """Each row's first info. Our games' masks are added on demand, to keep steps fast."""
        for i in np.flatnonzero(self._unread).tolist():
            mask = {"action_mask": self._first_masks[i].copy()}
            self._reset_infos[i] = self._reset_infos[i] | mask
        self._unread[:] = False
        return self._reset_infos

    @reset_infos.setter
    def reset_infos(self, infos: list[Info]) -> None:
        self._reset_infos = infos

    def illegal_rate(self) -> float:
        """Return the share of the learner's actions since the last call that were illegal."""
        rate = self._illegal / max(self._decisions, 1)
        self._illegal = self._decisions = 0
        return rate

    def action_masks(self) -> Array:
        """Return the learner's legal actions, shaped (envs, actions)."""
        return self.view.masks()


def _same(options: object, others: object) -> bool:
    return options is others or repr(options or {}) == repr(others or {})


def is_self(agent: AgentSource) -> bool:
    return isinstance(agent, str) and agent.lower() == SELF


def has_self(agent: AgentSource) -> bool:
    if isinstance(agent, Mixture):
        return any(map(has_self, itertools.compress(agent.members, agent.weights)))
    return is_self(agent)


def opponent_names(opponents: object) -> set[str]:
    """List the opponents that are given by a name or a path. Any live agent counts as `"self"`."""
    if isinstance(opponents, str | os.PathLike):
        return {str(opponents).lower()}
    if isinstance(opponents, Mixture):
        opponents = opponents.members
    if isinstance(opponents, Mapping | list | tuple):
        return {name for each in opponents for name in opponent_names(each)}
    return {SELF}
