"""One snapshot for a whole match, for an agent whose current weights are slow to look up."""

import contextlib
import copy
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar, cast

_Agent = TypeVar("_Agent")
_SNAPSHOTS: ContextVar[dict[object, object] | None] = ContextVar("snapshots", default=None)


@contextlib.contextmanager
def snapshots_allowed() -> Iterator[None]:
    """Mark a stretch of play, such as a match, during which the agents are not being trained."""
    token = _SNAPSHOTS.set({})
    try:
        yield
    finally:
        _SNAPSHOTS.reset(token)


def snapshot_if_allowed(agent: _Agent) -> _Agent:
    """Within `snapshots_allowed`, return a deep copy that is made once. Else return the agent."""
    snapshots = _SNAPSHOTS.get()
    if snapshots is None:
        return agent
    if agent not in snapshots:
        snapshots[agent] = copy.deepcopy(agent)
    return cast(_Agent, snapshots[agent])
