"""The public `make_text_game`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Unpack

from numpy.typing import ArrayLike

from dicegym.agents.base import Observation
from dicegym.agents.binding import bind
from dicegym.agents.sources import AgentSource
from dicegym.agents.text.decision import Decision, Prompter
from dicegym.common import checks
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.kwargs import AnyRules
from .env import TextEnv
from .inputs import checked_decisions, text_of
from .rewards import MoveRewards, refuse_mixed_play
from .rows import Row, make_rows, score_replies

Message = Mapping[str, object]
Reply = str | Message | Sequence[Message]


class TextGame:
    """A game in words, with a reward for each move. Make it with `make_text_game`.

    A move's reward is minus its regret, so the best move gets 0. In solitaire Qwixx, regret is in
    points and exact. With two to five players, it is in win share, as `expert` estimates it.
    """

    def __init__(self, game: Game) -> None:
        self._game, self._prompter = game, Prompter(game)

    def __reduce__(self) -> tuple[type["TextGame"], tuple[Game]]:
        """Keep an unpickled copy from loading the solution, which `reward` does not need."""
        return TextGame, (self._game,)

    def prompt(self, observation: Observation, mask: ArrayLike) -> str:
        """Put a decision into words, exactly as `TextAgent` does.

        Args:
            observation: One observation of an env with these rules, with full or raw features.
            mask: Its action mask.

        Returns:
            The rules, the position, the legal moves, and a request to end the reply with a move.

        Raises:
            InputError: The observation or the mask cannot come from this game.
        """
        return self._decision(observation, mask).prompt()

    def read(self, reply: Reply, observation: Observation, mask: ArrayLike) -> int | None:
        """Find the move in a model's reply, exactly as `TextAgent` does.

        Args:
            reply: A string, or a list of chat messages, of which the assistant's last one counts.
            observation: As for `prompt`.
            mask: As for `prompt`.

        Returns:
            The action, or `None` unless the reply names exactly one legal move.
        """
        action = self._decision(observation, mask).read(text_of(reply))
        return action if isinstance(action, int) else None

    def dataset(self, size: int, seed: int = 0, *, agent: AgentSource | None = None) -> list[Row]:
        """Play games, and return their decisions as rows of plain data, without forced moves.

        Args:
            size: The number of rows.
            seed: Decides the games. Use one seed for training and another for testing.
            agent: Plays every seat, and so decides which positions arise. It has no effect on a
                position's rewards. The default is `heuristic`.

        Returns:
            A `Row` for each decision, game after game, in the order of play.

        Raises:
            InputError: There are no rewards for this game or these rules, or the agent does not
                fit.
        """
        size, seed = checks.integer("size", size, 1), checks.integer("seed", seed, 0)
        source = self._game.spec.default_opponent if agent is None else agent
        bound = bind(source, EnvDescription.of_game(self._game))
        return make_rows(self._prompter, self._reward_moves, bound, size, seed)

    def reward(self, completions: Iterable[Reply], **columns: object) -> list[float]:
        """Score replies to rows of a dataset. TRL's `GRPOTrainer` takes this as a reward function.

        Each row is scored under its own rules, so a dataset may mix variants.

        Args:
            completions: A reply for each row, in any form that `read` takes.
            **columns: For each key of the rows, a list with an entry for each reply. Other
                keywords are ignored.

        Returns:
            The reward of each reply's move. A reply without a legal move gets less than the worst
            legal move: by 1 point in solitaire, and otherwise by a win share of 0.01.

        Raises:
            InputError: A column is missing or damaged, or the game has no rewards.
        """
        refuse_mixed_play(self._game)
        return score_replies(completions, columns)

    def make_env(self) -> TextEnv:
        """Make a Gymnasium env that plays whole games, with strings as observations and actions.

        Returns:
            A `TextEnv`. All envs of one text game share its solution.

        Raises:
            InputError: There are no rewards for this game or these rules.
        """
        return TextEnv(self._prompter, self._reward_moves)

    @cached_property
    def _reward_moves(self) -> MoveRewards:
        return MoveRewards(self._game)

    def _decision(self, observation: Observation, mask: ArrayLike) -> Decision:
        if isinstance(observation, Mapping) and "observation" in observation:
            observation = observation["observation"]
        return checked_decisions(self._prompter, [observation], [mask])[0]


def make_text_game(game: str, **rules: Unpack[AnyRules]) -> TextGame:
    """Make a game's prompts, its reader of replies, and its rewards for training language models.

    Prompts and replies work for both games under all rules. Rewards exist for solitaire Qwixx under
    any rules that `solve` handles, and for two to five players under the default rules. The game
    is solved when a dataset or an env first needs it, unless its solution is in the cache.

    Args:
        game: `"qwixx"` or `"snowman"`.
        **rules: `num_players`, which is 2 by default, and the game's rules.

    Returns:
        A `TextGame`, with the methods `prompt`, `read`, `dataset`, `reward` and `make_env`.
    """
    return TextGame(make_game(game, **rules))
