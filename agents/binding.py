"""`bind` checks an agent of any form against an env. Every agent enters a game through it."""

from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import FEATURES
from dicegym.envs.seating.bound_agent import BoundAgent, ExactPolicy
from dicegym.envs.stepping.backend import Places
from .base import Bindable
from .sources import Actor, AgentSource, find_agent, name_of

_ROWS_TRIED = 256
"""On how many observations an agent's `act` is compared with its `probabilities`."""
_SLACK = 10
"""By how many actions the two may differ, beyond what chance explains."""


def bind(
    source: AgentSource, env: EnvDescription, *, transfer: bool = False, name: str | None = None
) -> BoundAgent:
    """Find the agent that `source` stands for, and refuse it unless it fits the env.

    Each public function calls this once for each agent, and passes the result down. `name` is what
    results and messages call the agent, and defaults to `name_of(source)`.
    """
    if isinstance(source, BoundAgent):
        return source
    transfer = checks.flag("transfer", transfer)
    found, name = find_agent(source, env.game), name or name_of(source)
    if isinstance(found, Bindable):
        return found._bind(name, env, transfer)
    return BoundUsersAgent(name, found)


def loaded(
    source: AgentSource, name: str, env: EnvDescription, greedy: bool | None, transfer: bool
) -> AgentSource:
    """Find an agent and apply `greedy` and `transfer`, without checking that it fits the env."""
    found = find_agent(source, env.game, greedy)
    if isinstance(found, Bindable):
        return found._loaded(name, env, greedy, transfer)
    if greedy is not None:
        raise InputError(f"greedy cannot be applied to {name}, which chooses its own actions")
    return found


class BoundUsersAgent(BoundAgent):
    """A user's own object with `act`. Its optional attributes are looked up here, once."""

    depends_on_call_order = True  # It may draw from a random number generator of its own.

    def __init__(self, name: str, agent: Actor) -> None:
        super().__init__(name, agent)
        self._agent: Any = agent
        features = getattr(agent, "features", None)
        self.features = features if isinstance(features, str) and features in FEATURES else None
        self.masked = bool(getattr(agent, "masked", True))
        self.has_memory = hasattr(agent, "reset")
        self._has_seed = callable(getattr(agent, "seed", None))
        self._has_probabilities = callable(getattr(agent, "probabilities", None))

    def act(self, observations: Array, masks: Array, places: Places) -> object:
        return self._agent.act(observations, masks)

    def reset(self, where: Array) -> None:
        if self.has_memory:
            self._agent.reset(where)

    def seed(self, games_seed: int, index: int) -> None:
        if self._has_seed:
            self._agent.seed(int(np.random.SeedSequence([games_seed, index]).generate_state(1)[0]))

    def exact_policy(self) -> ExactPolicy:
        if not self._has_probabilities:
            return super().exact_policy()
        if self.has_memory:
            raise InputError(f"{self.name} has memory (a reset method), so it has no fixed policy")
        return ExactPolicy(self._checked_probabilities, thread_safe=False)

    def _checked_probabilities(self, observations: Array, masks: Array) -> Array:
        answer = np.asarray(self._agent.probabilities(observations, masks), np.float64)
        if answer.shape != masks.shape or not (
            answer.min() >= 0 and np.abs(answer.sum(1) - 1).max() < 1e-3
        ):
            raise InputError(
                f"the agent's probabilities must be {len(masks)} rows of {masks.shape[1]} numbers, "
                "none negative, that add up to 1 in each row"
            )
        self._check_acts_by(answer, observations, masks)
        return answer

    def _check_acts_by(self, probabilities: Array, observations: Array, masks: Array) -> None:
        """Check that `act` takes the most likely action about as often as `probabilities` says.

        The check uses the rows where the agent is least certain. It allows six standard deviations.
        """
        rows = np.flatnonzero(masks.sum(1) > 1)
        rows = rows[np.argsort(probabilities[rows].max(1), kind="stable")[:_ROWS_TRIED]]
        if not len(rows):
            return
        actions = np.asarray(self._agent.act(observations[rows], masks[rows]))
        highest = probabilities[rows].max(1)
        taken, expected = (actions.ravel() == probabilities[rows].argmax(1)).sum(), highest.sum()
        if abs(taken - expected) > _SLACK + 6 * np.sqrt(highest @ abs(1 - highest)):
            raise InputError(
                "the agent's act() does not draw from its probabilities: it took the likeliest "
                f"action in {taken} of {len(rows)} positions, not in about {expected:.0f}. The "
                "grade would be that of another policy"
            )
