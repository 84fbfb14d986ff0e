"""A game for OpenSpiel: a simultaneous node for each step, and then its chance nodes."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, Record
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import require
from dicegym.envs.core.game import game_class
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.core.registry import GameSpec, find_spec
from dicegym.envs.core.words import narrator_of
from dicegym.envs.search.chance import ChanceNode, Outcomes, UndecidedError
from dicegym.envs.search.simulator import Simulator
from dicegym.envs.search.states import States
from .openspiel_rules import FINAL, default_parameters, parameters_of, read_parameters

pyspiel: Any = require("openspiel", "pyspiel")
PREFIX = "dicegym_"
_FIRST = np.zeros(1, np.int64)
_CHANCE, _SIMULTANEOUS, _TERMINAL = (
    int(getattr(pyspiel.PlayerId, name)) for name in ("CHANCE", "SIMULTANEOUS", "TERMINAL")
)


class Node(NamedTuple):
    """The data of an OpenSpiel state. At a chance node, `actions` have not been applied yet."""

    record: bytes
    """The bytes of the simulator's state. Empty until the game's initial chance nodes are played.
    """
    observations: Array
    legal: tuple[tuple[int, ...], ...]
    rewards: list[float]
    returns: list[float]
    player: int = _SIMULTANEOUS
    actions: tuple[int, ...] = ()
    outcomes: tuple[int, ...] = ()
    chance: ChanceNode | None = None
    has_history: bool = True

    def __deepcopy__(self, memo: dict[int, object]) -> "Node":
        """Share the node, which never changes, when OpenSpiel clones a state by a deep copy."""
        return self


@lru_cache(maxsize=4096)
def _legal_actions(mask: bytes) -> tuple[int, ...]:
    return tuple(action for action, is_legal in enumerate(mask) if is_legal)


def register(spec: GameSpec) -> None:
    # OpenSpiel releases a game's factory after Python has shut down, and freeing an object then
    # crashes. The factory is therefore a class: a class refers to itself, so it is not freed.
    class Registered(DiceGame):
        def __init__(self, parameters: Mapping[str, object]) -> None:
            super().__init__(spec, parameters)

    if game_class(spec).chance:
        pyspiel.register_game(_game_type(spec, "win"), Registered)


def _game_type(spec: GameSpec, reward: str) -> Any:
    kind = pyspiel.GameType
    fewest, most = game_class(spec).player_range
    is_general_sum, pays_at_the_end = reward in ("score", FINAL), reward in ("win", FINAL)
    return kind(
        short_name=PREFIX + spec.id,
        long_name=f"dicegym {spec.env_name}",
        dynamics=kind.Dynamics.SIMULTANEOUS,
        chance_mode=kind.ChanceMode.EXPLICIT_STOCHASTIC,
        information=kind.Information.PERFECT_INFORMATION,
        utility=kind.Utility.GENERAL_SUM if is_general_sum else kind.Utility.ZERO_SUM,
        reward_model=kind.RewardModel.TERMINAL if pays_at_the_end else kind.RewardModel.REWARDS,
        max_num_players=most,
        min_num_players=fewest,
        provides_information_state_string=True,
        provides_information_state_tensor=True,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=default_parameters(spec),
    )


def load(name: str, parameters: Mapping[str, object]) -> "DiceGame":
    """Like `pyspiel.load_game`, also in a process that has not registered the game yet."""
    spec = find_spec(name.removeprefix(PREFIX))
    if name not in pyspiel.registered_names():
        register(spec)
    return DiceGame(spec, parameters)


class DiceGame(pyspiel.Game):  # type: ignore[misc]
    def __init__(self, spec: GameSpec, parameters: Mapping[str, object]) -> None:
        config, self._reward = read_parameters(spec, parameters)
        self.config = config
        self._simulator = Simulator(config)
        self._chance = self._simulator._chance
        self.narrator = narrator_of(config.game)
        players, (lowest, highest) = config.game.num_players, self._utility_range()
        info = pyspiel.GameInfo(
            num_distinct_actions=config.game.num_actions,
            max_chance_outcomes=self._chance.max_outcomes,
            num_players=players,
            min_utility=lowest,
            max_utility=highest,
            utility_sum=None if config.reward == "score" else 0.0,
            max_game_length=self._chance.max_steps,
        )
        super().__init__(_game_type(spec, self._reward), info, parameters_of(config, self._reward))
        zeros = [0.0] * players
        undealt = Node(
            b"", np.zeros((players, config.game.size(config.features))), (), zeros, zeros
        )
        self.root = self.advance(undealt, (), ())

    def _utility_range(self) -> tuple[float, float]:
        if self.config.reward == "win":
            return -1 / (self.config.game.num_players - 1), 1
        low, high = self.config.game.score_range()
        if self.config.reward == "margin":
            return low - high, high - low
        if self._reward == FINAL:
            return low, high
        start = int(self._simulator.initial(1, rng=np.random.default_rng(0)).scores[0, 0])
        return low - start, high - start

    def __reduce__(self) -> tuple[object, ...]:
        return load, (self.get_type().short_name, self.get_parameters())

    def new_initial_state(self) -> "DiceState":
        return DiceState(self)

    def max_chance_nodes_in_history(self) -> int:
        return min(self._chance.max_nodes, 2**31 - 1)

    def make_py_observer(self, kind: Any = None, params: object = None) -> "Observer":
        if isinstance(kind, Mapping):  # OpenSpiel's C++ omits the type argument if it has none.
            kind, params = None, kind
        if params:
            raise invalid_value("an observer's parameters", params, "empty")
        return Observer(self, kind or pyspiel.IIGObservationType(perfect_recall=False))

    def advance(self, node: Node, actions: tuple[int, ...], outcomes: tuple[int, ...]) -> Node:
        """Play a step. If it needs more random outcomes than were given, return a chance node."""
        try:
            state, rewards = self._played(node, actions, Outcomes(outcomes))
        except UndecidedError as undecided:
            return node._replace(
                rewards=[0.0] * len(node.rewards),
                player=_CHANCE,
                actions=actions,
                outcomes=outcomes,
                chance=undecided.node,
            )
        return self._node(state, rewards, node.returns)._replace(has_history=node.has_history)

    def _played(
        self, node: Node, actions: Sequence[int], outcomes: Outcomes
    ) -> tuple[States, Array]:
        simulator, chance = self._simulator, self._chance
        if not node.record:
            state = simulator.from_positions([chance.start_by_nodes(outcomes)])
            return state, np.zeros((1, simulator.num_players))
        records, played = self._records_of(node), np.array([actions], np.int64)
        # Play the step without dice first, to find out whether it ends with a roll.
        if chance.rolls_first and node.chance is None:
            state, rewards = simulator._transition(records, _FIRST, played, chance.blank[None])
            if not chance.unrolled(state._records)[0]:
                return state, rewards
        given = chance.step_by_nodes(records[0], actions, outcomes)
        return simulator._transition(records, _FIRST, played, given[None])

    def node_seen_as(self, observation: Array, legal: Sequence[int]) -> Node:
        """Return the node at which player 0 has this observation and these legal actions."""
        zeros = np.zeros((1, self._simulator.num_players))
        state = States(self.config.game, self.narrator.decode(observation))
        node = self._node(state, zeros, zeros[0].tolist())
        node.observations[0] = observation
        return node._replace(legal=(tuple(legal), *node.legal[1:]), has_history=False)

    def _node(self, state: States, rewards: Array, returns: list[float]) -> Node:
        (observations,), (masks,) = self._simulator.observe(state)
        legal = tuple(_legal_actions(mask.tobytes()) for mask in masks)
        player = _SIMULTANEOUS if state._records[0]["status"] == PLAYING else _TERMINAL
        if self._reward == FINAL:
            rewards = (state.scores * (player == _TERMINAL)).astype(float)
        paid = rewards[0].tolist()
        returns = [before + reward for before, reward in zip(returns, paid, strict=True)]
        return Node(
            bytes(state._records.view(np.uint8)), observations, legal, paid, returns, player
        )

    def _records_of(self, node: Node) -> Array:
        return np.frombuffer(bytearray(node.record), self.config.game.state_dtype)

    def state_of(self, node: Node) -> Record:
        return self._records_of(node)[0]


class DiceState(pyspiel.State):  # type: ignore[misc]
    def __init__(self, game: DiceGame) -> None:
        super().__init__(game)
        self.node = game.root

    def current_player(self) -> int:
        return self.node.player

    def is_terminal(self) -> bool:
        return self.node.player == _TERMINAL

    def rewards(self) -> list[float]:
        return list(self.node.rewards)

    def returns(self) -> list[float]:
        return list(self.node.returns)

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self.node.chance is None:
            raise InputError("only a chance node has outcomes")
        return list(self.node.chance.probs)

    def _legal_actions(self, player: int) -> Sequence[int]:
        if player == _SIMULTANEOUS:
            return list(range(math.prod(map(len, self.node.legal))))
        return self.node.legal[player]

    def _joint_action(self, number: int) -> list[int]:
        """Decode a joint action. As in OpenSpiel's games, player 0's choice is the lowest digit."""
        actions, left = [], number
        for legal in self.node.legal:
            left, index = divmod(left, len(legal))
            actions.append(legal[index])
        if left:
            raise InputError(f"there is no joint action {number} here")
        return actions

    def apply_action(self, action: int) -> None:
        """Apply an action.

        For a joint action, the history records each player's action, as with `apply_actions`.
        """
        if self.node.player == _SIMULTANEOUS:
            self.apply_actions(self._joint_action(action))
        else:
            super().apply_action(action)

    apply_action_with_legality_check = apply_action

    def child(self, action: int) -> "DiceState":
        child: DiceState = self.clone()
        child.apply_action(action)
        return child

    def _apply_action(self, action: int) -> None:
        node = self.node
        if node.chance is None:
            return self._apply_actions(self._joint_action(action))
        if action not in node.chance.names:
            raise InputError(f"{action} is no outcome of the chance node {node.chance.event!r}")
        self.node = self.get_game().advance(node, node.actions, (*node.outcomes, action))
        return None

    def _apply_actions(self, actions: Sequence[int]) -> None:
        node = self.node
        if node.player != _SIMULTANEOUS:
            raise InputError("the players cannot move at a chance node, nor when the game is over")
        if len(actions) != len(node.legal):
            raise invalid_value("actions", actions, f"a list of {len(node.legal)}")
        for player, (action, legal) in enumerate(zip(actions, node.legal, strict=True)):
            if action not in legal:
                raise invalid_value(f"player {player}'s action", action, f"one of {list(legal)}")
        self.node = self.get_game().advance(node, tuple(actions), ())

    def _action_to_string(self, player: int, action: int) -> str:
        node, game = self.node, self.get_game()
        if player == _CHANCE:
            if node.chance and action in node.chance.names:
                return f"{node.chance.event}: {node.chance.names[action]}"
            return f"outcome {action}"
        if player == _SIMULTANEOUS:
            return ", ".join(self._action_to_string(0, each) for each in self._joint_action(action))
        name: str = game.config.game.action_name(action)
        return (
            game.config.game.action_names_in(game.state_of(node))[action] if node.record else name
        )

    def __str__(self) -> str:
        node, game = self.node, self.get_game()
        names = [f"player_{seat}" for seat in range(len(node.returns))]
        parts = [game.config.game.text(game.state_of(node), names)] if node.record else []
        if node.chance:
            played = f"Actions {list(node.actions)}, outcomes {list(node.outcomes)}"
            parts.append(f"{played}. Next: {node.chance.event}")
        return "\n\n".join(parts)


class Observer:
    """Gives OpenSpiel the same observation vector that the envs give.

    That observation is Markov, so it also serves as the information state tensor.
    """

    def __init__(self, game: DiceGame, kind: Any) -> None:
        config = game.config
        self._narrator = game.narrator
        self._is_public, self._recalls = kind.public_info, kind.perfect_recall
        self.tensor = np.zeros(config.game.size(config.features) * self._is_public, np.float32)
        layout = config.game.layout(config.features) if self._is_public else {}
        self.dict = {name: self.tensor[place] for name, place in layout.items()}

    def set_from(self, state: DiceState, player: int) -> None:
        if self._is_public:  # No player has private information.
            self.tensor[:] = state.node.observations[player]

    def string_from(self, state: DiceState, player: int) -> str:
        if not self._is_public:
            return ""
        if self._recalls and not state.node.has_history:
            raise InputError(
                "the policy asks for the information state's string, which is the whole history, "
                "and an agent is shown only the position: use the tensor, or observation_string"
            )
        if self._recalls:
            return f"Player {player}: {state.history_str()}"
        if not state.node.record:
            return ""
        return self._narrator.position(self._narrator.decode(state.node.observations[player])[0])
