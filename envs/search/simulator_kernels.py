"""The simulator's compiled loops. They call the same compiled rules as the engine's loops."""

from collections.abc import Callable

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, kernel
from dicegym.envs.core.kernels import (
    PLAYING,
    GameKernels,
    count_step,
    write_rewards,
    write_win_shares,
)


class SimulatorKernels:
    """The loops `transition`, `list_moves` and `decode`, compiled around one game's rules.

    Args:
        game: The engine's kernels.
        play_with: (state, rules, actions, chance): like `play`, but take the random numbers from
            a row of chance.
        read_observation: (observation, rules, state): set up the state that the observer sees,
            and return whether a game can reach that state. It must cope with any numbers.
    """

    def __init__(
        self,
        game: GameKernels,
        play_with: Callable[..., None],
        read_observation: Callable[..., bool],
    ) -> None:
        play, legal_actions = game.play, game.legal_actions

        @kernel
        def transition(
            before: Array,
            rules_array: Array,
            parents: Array,
            actions: Array,
            chance: Array,
            reward_kind: int,
            after: Array,
            rewards: Array,
        ) -> tuple[int, int]:
            """Play one step from each state `before[parents[i]]` into `after[i]`.

            For each step, `chance` has either a row of chance or a random key, from which the step
            draws as in an env. Returns the row and seat of an illegal action, or (-1, -1).
            """
            rules = rules_array[0]
            for i in range(len(after)):
                after[i] = before[parents[i]]
                state = after[i]
                if state.status != PLAYING:
                    for seat in range(rules.num_players):
                        rewards[i, seat] = 0.0
                    continue
                for seat in range(rules.num_players):
                    if not has(legal_actions(state, rules, seat), actions[i, seat]):
                        return i, seat
                if chance.ndim == 1:
                    state.key = chance[i]
                    play(state, rules, actions[i])
                    state.key = 0
                else:
                    play_with(state, rules, actions[i], chance[i])
                count_step(state, rules)
                write_win_shares(state, rules, rewards[i])
                write_rewards(
                    state, rules, reward_kind, before[parents[i]].score, rewards[i], rewards[i]
                )
            return -1, -1

        @kernel
        def list_moves(
            states: Array, rules_array: Array, seats: Array, parents: Array, moves: Array
        ) -> int:
            """Count the legal actions of seat `seats[i]` in each state i, and return the total.

            As far as there is room, write each action into `moves`, and its state's row into
            `parents`.
            """
            count = 0
            for i, state in enumerate(states):
                legal = legal_actions(state, rules_array[0], seats[i])
                while legal and state.status == PLAYING:
                    if count < len(moves):
                        parents[count], moves[count] = i, lowest(legal)
                    legal, count = without_lowest(legal), count + 1
            return count

        @kernel
        def decode(observations: Array, rules_array: Array, states: Array, possible: Array) -> None:
            for i, state in enumerate(states):
                possible[i] = read_observation(observations[i], rules_array[0], state)

        self.transition, self.list_moves, self.decode = transition, list_moves, decode
