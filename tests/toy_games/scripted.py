"""Generated PettingZoo envs, whose agents come and go as a script says."""

from functools import partial

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Script:
    """One game. Seat s plays from time `joins[s]` up to `leaves[s]`, and each tick pays `pay`."""

    def __init__(self, seed, players):
        rng = np.random.default_rng(seed)
        self.joins = rng.choice([0, 0, 0, 1, 2, 99], players)
        self.leaves = self.joins + rng.integers(1, 5, players)
        host = rng.integers(players)  # So that no one joins an empty table.
        self.joins[host], self.leaves[host] = 0, rng.integers(2, 6)
        self.truncates = rng.random(players) < 0.4
        self.pay = rng.integers(-4, 2, (9, players))
        self.masks = rng.random((9, players, 3)) < 0.5
        self.masks[~self.masks.any(2), 1] = True

    def playing(self, time):
        return np.flatnonzero((self.joins <= time) & (time < self.leaves)).tolist()


class Scripted:
    metadata = {"name": "scripted", "render_fps": 7}  # noqa: RUF012
    render_mode = None

    def __init__(self, players=3, mask_in=None, start=0, pays_leavers=False, script=Script):
        self.possible_agents = [f"p{seat}" for seat in range(players)]
        self.mask_in, self.start, self.pays_leavers = mask_in, start, pays_leavers
        self.make_script = partial(script, players=players)
        self.actions, self.seen = spaces.Discrete(3, start=start), spaces.Box(0, 9999, (3,))
        if mask_in == "observation":
            mask = spaces.Box(0, 1, (3,), np.int8)
            self.seen = spaces.Dict({"observation": self.seen, "action_mask": mask})

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.actions

    def begin(self, seed, options):
        self.key, self.time, self.options = (seed or 0) % 9999, 0, options
        self.script = self.make_script(self.key)
        self.agents = self.playing()

    def playing(self):
        return [f"p{seat}" for seat in self.script.playing(self.time)]

    def mask(self, agent):
        return {"action_mask": self.script.masks[self.time, int(agent[1])].astype(np.int8)}

    def observe(self, agent):
        vector = np.float32([self.key, int(agent[1]), self.time])
        return (
            vector if self.mask_in != "observation" else {"observation": vector} | self.mask(agent)
        )

    def info(self, agent):
        own = {"time": self.time} | ({"options": self.options} if self.time == 0 else {})
        return own | (self.mask(agent) if self.mask_in == "info" else {})

    def tick(self, actions):
        """Rewards, terminations, truncations and infos. An action earns its number."""
        before = self.playing()
        assert sorted(actions) == before
        script, pay = self.script, self.script.pay[self.time]
        self.time += 1
        seats = {a: int(a[1]) for a in sorted({*before, *self.playing()})}
        gone = [s for s, left in enumerate(script.leaves) if left < self.time and self.pays_leavers]
        rewards = dict.fromkeys(seats, 0) | {f"p{s}": pay[s] for s in gone}
        rewards |= {a: pay[seats[a]] + action - self.start for a, action in actions.items()}
        done = {a: script.leaves[s] == self.time for a, s in seats.items()}
        terminations = {a: bool(done[a] and not script.truncates[s]) for a, s in seats.items()}
        truncations = {a: bool(done[a] and script.truncates[s]) for a, s in seats.items()}
        return rewards, terminations, truncations, {a: self.info(a) for a in seats}


class Together(Scripted, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed, options)
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        rewards, terminations, truncations, infos = self.tick(actions)
        self.agents = self.playing()
        return {a: self.observe(a) for a in infos}, rewards, terminations, truncations, infos


class InTurn(Scripted, AECEnv):
    """The last to move in a tick brings everyone's reward."""

    def reset(self, seed=None, options=None):
        self.begin(seed, options)
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, value) for value in (0, 0, False, False)
        )
        self.infos, self.chosen = {a: self.info(a) for a in self.agents}, {}
        self.agent_selection = self.agents[0]

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self.chosen[agent], self._cumulative_rewards[agent] = action, 0
        self._clear_rewards()
        if len(self.chosen) == len(self.agents):
            self.rewards, self.terminations, self.truncations, self.infos = self.tick(self.chosen)
            self.agents, self.chosen = list(self.infos), {}
            self._cumulative_rewards = dict.fromkeys(self.agents, 0) | self._cumulative_rewards
            self._accumulate_rewards()
        self.agent_selection = (self.playing() or self.agents)[len(self.chosen)]
        self._deads_step_first()
