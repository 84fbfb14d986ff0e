"""OpenSpiel's policies as agents."""

from dataclasses import replace
from typing import Any

import numpy as np

from dicegym.agents.neural.module_agent import ModuleAgent
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.adapters.openspiel_game import PREFIX, DiceGame, load, pyspiel
from .base import Agent, one_hot

_NETWORKS = {
    "open_spiel.python.pytorch.nfsp.NFSP": ("_avg_network", False),
    "open_spiel.python.pytorch.dqn.DQN": ("_q_network", True),
}
"""For each OpenSpiel class: the attribute that holds its network, and whether it is greedy."""


def to_agent(policy: Any, game: "pyspiel.Game") -> Agent:
    """Make an agent of an OpenSpiel policy, for `match`, `tournament` and `grade`.

    An agent is not told its seat, so one player's policy plays in all of them.

    Args:
        policy: OpenSpiel's PyTorch `NFSP`, its `DQN`, or any `Policy`. An `NFSP` plays its average
            policy. The two networks are evaluated in batches, and a `Policy` is queried one state
            at a time, as player 0.
        game: The `pyspiel` game that it was made for, or the turn-based form of that game.

    Returns:
        An agent with `act` and `probabilities`, which follows any further training.

    Raises:
        InputError: The game is not one of dicegym's, or the policy is of another kind.
    """
    if not isinstance(game, pyspiel.Game):
        raise invalid_value("game", game, "what pyspiel.load_game returns")
    name, parameters = game.get_type().short_name, game.get_parameters()
    if is_turn_based := name == "turn_based_simultaneous_game":
        parameters = parameters["game"]
        name = parameters.pop("name")
    if not name.startswith(PREFIX):
        raise invalid_value("game", name, "one of dicegym's")
    own = load(name, parameters)
    agent: Agent
    if found := _NETWORKS.get(f"{type(policy).__module__}.{type(policy).__name__}"):
        seat = np.eye(own.num_players(), dtype=np.float32)[policy.player_id]
        # The turn-based game's tensor starts with who is to move, and who observes.
        prefix = np.tile(seat, 2 * is_turn_based)
        agent = OpenSpielNetwork(getattr(policy, found[0]), found[1], prefix)
        size, taken = game.observation_tensor_size(), next(agent.module.parameters()).shape[1]
        if taken != size:
            raise InputError(f"the network takes {taken} numbers, and this game gives {size}")
    elif callable(getattr(policy, "action_probabilities", None)):
        if 0 not in (getattr(policy, "player_ids", None) or [0]):
            raise InputError(f"the policy must cover player 0, and has only {policy.player_ids}")
        agent = OpenSpielPolicy(policy, own, is_turn_based)
    else:
        allowed = "a PyTorch NFSP or DQN, or a Policy, such as RLAgentPolicy makes of other agents"
        raise invalid_value("policy", policy, allowed)
    agent._fit(own.config.game)
    sizes = (own.observation_tensor_size(),)
    agent.needs = replace(agent.needs, features=own.config.features, sizes=sizes, verb="made")
    return agent


class OpenSpielNetwork(ModuleAgent):
    """The network of an OpenSpiel agent. `prefix` is put in front of each observation."""

    def __init__(self, module: object, greedy: bool, prefix: Array) -> None:
        super().__init__(module, greedy)
        self._prefix = prefix

    def _logits(self, observations: Array, masks: Array) -> Array:
        prefixes = np.tile(self._prefix, (len(observations), 1))
        return super()._logits(np.hstack([prefixes, observations]), masks)


class OpenSpielPolicy(Agent):
    """Asks a `Policy`, by making each observation the initial state of a private OpenSpiel game."""

    greedy = False

    def __init__(self, policy: Any, game: DiceGame, is_turn_based: bool) -> None:
        self._policy, self._simultaneous = policy, game
        self._played = pyspiel.convert_to_turn_based(game) if is_turn_based else game
        # A C++ policy has `action_probabilities` too, but there it takes no player.
        self._is_cpp = isinstance(policy, pyspiel.Policy)

    def _weights(self, observations: Array, masks: Array) -> Array:
        weights = np.zeros(masks.shape)
        for row, observation, mask in zip(weights, observations, masks, strict=True):
            legal = np.flatnonzero(mask).tolist()
            self._simultaneous.root = self._simultaneous.node_seen_as(observation, legal)
            state = self._played.new_initial_state()
            if self._is_cpp:
                probs = dict(self._policy.get_state_policy(state, 0))
            else:
                probs = self._policy.action_probabilities(state, 0)
            row[legal] = [probs.get(action, 0) for action in legal]
        if not ((weights >= 0).all() and (abs(weights.sum(1) - 1) < 1e-3).all()):
            raise InputError("the policy's probabilities of the legal actions must add up to 1")
        return one_hot(weights.argmax(1), masks) if self.greedy else weights
