"""Any PettingZoo envs, stepped one by one behind the engine's interface."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine, Step, Watcher
from dicegym.envs.core.kernels import EPISODE
from dicegym.envs.core.provenance import Provenance, labelled
from dicegym.envs.core.rng import agent_noise, seed_bits
from .pettingzoo_envs import DiceAECEnv, DiceParallelEnv, OrderEnforcing, PettingZooAdapter


def engine_of(env: Any) -> Engine | None:
    """The engine under one of our envs, however it is wrapped."""
    inner = getattr(env, "unwrapped", None)
    return inner._engine if isinstance(inner, PettingZooAdapter) else None


def unwrapped_config(env: Any) -> EnvConfig | None:
    """The config of one of our envs with no wrapper or subclass, which a batch can stand in for."""
    inner = env.env if type(env) is OrderEnforcing else env
    return inner._engine.config if type(inner) in (DiceAECEnv, DiceParallelEnv) else None


def provenance_of_env(env: Any) -> Provenance:
    wrappers: list[str] = []
    while isinstance(inner := vars(env).get("env", vars(env).get("aec_env")), AECEnv | ParallelEnv):
        if type(env) is not OrderEnforcing:
            plain = (f"{k}={v!r}" for k, v in vars(env).items() if type(v) in (int, float, bool))
            wrappers.insert(
                0, f"{type(env).__name__}({', '.join(p for p in plain if p[0] != '_')})"
            )
        env = inner
    kind = f"{type(env).__module__}.{type(env).__qualname__}"
    if (engine := engine_of(env)) is None:
        return Provenance(game=kind, env_version=None, rules={}, wrappers=wrappers, altered=None)
    subclass = [] if unwrapped_config(env) else [f"{type(env).__name__}()"]
    return {**engine.game.provenance(), "wrappers": subclass + wrappers}


def _split(observation: Any) -> tuple[Any, Any]:
    """An observation, or its space, without its mask; and the mask, if it has one."""
    if isinstance(observation, Mapping) and "action_mask" in observation.keys():  # noqa: SIM118
        rest = {key: part for key, part in observation.items() if key != "action_mask"}
        if len(rest) == 1:
            return next(iter(rest.values())), observation["action_mask"]
        is_space = isinstance(observation, spaces.Space)
        return spaces.Dict(rest) if is_space else rest, observation["action_mask"]
    return observation, None


def flat_spaces(env: Any) -> tuple[spaces.Box, int]:
    """The observation space as a vector, and the number of actions, that all agents share."""
    if not isinstance(env, AECEnv | ParallelEnv):
        raise invalid_value("what make_env returns", env, "a PettingZoo env")
    first, *others = env.possible_agents
    actions, inner = env.action_space(first), _split(env.observation_space(first))[0]
    if not isinstance(actions, spaces.Discrete) or actions.start != 0:
        raise invalid_value("the env's action space", actions, "Discrete, counted from 0")
    if not isinstance(flat := spaces.flatten_space(inner), spaces.Box):
        raise invalid_value("the observation space", flat, "one that flattens to a vector")
    for agent in others:
        size = spaces.flatdim(_split(env.observation_space(agent))[0])
        if env.action_space(agent) != actions or (size,) != flat.shape:
            raise InputError(
                f"{agent} has other spaces than {first}, but one policy plays every seat: "
                "pad them, as SuperSuit's pad_observations and pad_action_space do"
            )
    return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32)), int(actions.n)


class PettingZooBackend:
    """A game ends, here, when the agent in `learner_seat(i)` is done."""

    def __init__(self, first: Any, make_env: Callable[[], Any], num_games: int) -> None:
        self.space, self.num_actions = flat_spaces(first)
        self.provenance = provenance_of_env(first)
        labelled(self.space, self.provenance)
        self.envs = [first, *(make_env() for _ in range(num_games - 1))]
        if len({id(env.unwrapped) for env in self.envs}) < num_games:
            raise InputError("make_env must make a new env at each call")
        self.num_games = num_games
        self.all_env_ids = np.arange(num_games)
        self._agents = list(first.possible_agents)
        self.num_players = len(self._agents)
        self._engines = [engine for env in self.envs if (engine := engine_of(env))]
        self.game = self._engines[0].game if self._engines else None
        self.idle_action = self.game.idle_action if self.game else None
        rules = [engine.rules_array for engine in self._engines]
        self.rules_array = np.concatenate(rules) if rules else np.empty(0)
        self._inner_space = _split(first.observation_space(self._agents[0]))[0]
        self._episodes = np.zeros(num_games, EPISODE)
        self._started = False
        out = Step.empty(num_games, self.num_players, self.space.shape[0], self.num_actions)
        out.observations.fill(0)
        self.out = out if self.game else out._replace(scores=out.scores.astype(float))

    @property
    def observations(self) -> Array:
        return self.out.observations

    @property
    def episodes(self) -> Array:
        return self._episodes["episode"]

    def watch(self, watcher: Watcher | None) -> None:
        for engine in self._engines:
            engine.watch(watcher)

    def learner_seat(self, i: int) -> int:
        """Our games are fair to every seat. In others the learner takes the seats in turn."""
        return 0 if self.game else int(i + self.episodes[i]) % self.num_players

    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array:
        if not self._engines:
            raise InputError("an agent of dicegym's own games cannot play another env")
        return np.stack(
            [
                self._engines[game].observe(features)[0, seat]
                for game, seat in zip(env_ids, seats, strict=True)
            ]
        )

    def noise(self, env_ids: Array, seats: Array) -> Array:
        noise = np.empty(len(env_ids))
        agent_noise(self._episodes, env_ids, seats, noise)
        return noise

    def check_legal(self, actions: Array, env_ids: Array) -> None:
        """Left to each env."""

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
        slots: Array | None = None,
    ) -> None:
        env_ids = self.all_env_ids if env_ids is None else env_ids
        episodes = self._episodes
        if seed is not None or not self._started:
            episodes["seed"][env_ids], episodes["slot"][env_ids] = seed_bits(seed), env_ids
            episodes["episode"][env_ids] = -1
        if slots is not None:
            episodes["slot"][env_ids] = slots
        self._started = True
        for i in env_ids.tolist():
            episodes["episode"][i] += 1
            episodes["steps"][i] = 0
            bits, slot, episode, _ = episodes[i].item()
            if self.game:
                start: dict[str, Any] = {
                    "seed": bits,
                    "options": {"slot": slot, "episode": episode},
                }
            else:
                mixed = np.random.SeedSequence([bits, slot, episode]).generate_state(1)
                start = {"seed": int(mixed[0] >> 1), "options": {}}
            start["options"] = {**start["options"], **(options or {})} or None
            out = self.out
            out.terminated[i] = out.truncated[i] = out.scores[i] = out.win_shares[i] = 0
            result = self.envs[i].reset(**start)
            if isinstance(self.envs[i], AECEnv):
                self._read_turn(i)
            else:
                self._read_all(i, *result)

    def step(self, actions: Array, env_ids: Array) -> None:
        out = self.out
        for i in env_ids.tolist():
            env, learner = self.envs[i], self._agents[self.learner_seat(i)]
            chosen = dict(zip(self._agents, actions[i].tolist(), strict=True))
            if isinstance(env, AECEnv):
                env.step(chosen[env.agent_selection])
                rewards, terminations, truncations = env.rewards, env.terminations, env.truncations
            else:
                seen, rewards, terminations, truncations, infos = env.step(
                    {agent: chosen[agent] for agent in env.agents}
                )
                played = (
                    env.unwrapped._actions[0] if type(env.unwrapped) is DiceParallelEnv else None
                )
                if played is not None and not np.array_equal(played, actions[i]):
                    self._doubt_the_wrappers()
            out.rewards[i] = [rewards.get(agent, 0) for agent in self._agents]
            out.terminated[i] = terminations.get(learner, False)
            out.truncated[i] = truncations.get(learner, False) and not out.terminated[i]
            self._keep_score(i)
            if isinstance(env, AECEnv):
                self._read_turn(i)
            else:
                self._read_all(i, seen, infos)

    def _keep_score(self, i: int) -> None:
        """In other people's games, the score is the return, and the highest wins."""
        out = self.out
        if self._engines:
            engine = self._engines[i]
            out.scores[i], out.win_shares[i] = engine.out.scores[0], engine.out.win_shares[0]
            self._episodes["steps"][i] = engine.states["steps"][0]
            return
        self._episodes["steps"][i] += 1
        out.scores[i] += out.rewards[i]
        if out.terminated[i]:
            best = out.scores[i] == out.scores[i].max()
            out.win_shares[i] = best / best.sum()

    def _read_all(self, i: int, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self.out.masks[i] = False
        learner = self._agents[self.learner_seat(i)]
        for agent in {*self.envs[i].agents, learner} & observations.keys():
            self._read(i, agent, observations[agent], infos.get(agent, {}))

    def _read_turn(self, i: int) -> None:
        env = self.envs[i]
        self.out.masks[i] = False
        agent = self._agents[self.learner_seat(i)]
        if not (self.out.terminated[i] or self.out.truncated[i]):
            while env.terminations[env.agent_selection] or env.truncations[env.agent_selection]:
                env.step(None)
            agent = env.agent_selection
        self._read(i, agent, env.observe(agent), env.infos[agent])

    def _read(self, i: int, agent: Any, observation: Any, info: Mapping[str, Any]) -> None:
        seat = self._agents.index(agent)
        vector, mask = _split(observation)
        mask = info.get("action_mask") if mask is None else mask
        if mask is None and not (self.out.terminated[i] or self.out.truncated[i]):
            raise InputError(f'the env gives {agent} no "action_mask", in observation or info')
        self.out.observations[i, seat] = spaces.flatten(self._inner_space, vector)
        self.out.masks[i, seat] = True if mask is None else mask
        if self._engines and not (self.out.terminated[i] or self.out.truncated[i]):
            engine = self._engines[i]
            if not np.array_equal(self.out.observations[i, seat], engine.observations[0, seat]):
                self.provenance["altered"] = True
            elif not np.array_equal(self.out.masks[i, seat], engine.out.masks[0, seat]):
                self._doubt_the_wrappers()

    def _doubt_the_wrappers(self) -> None:
        """They changed a mask or an action, which an agent may or may not have come to rely on."""
        self.provenance["altered"] = self.provenance["altered"] or None
