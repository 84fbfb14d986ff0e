"""How often a `TextAgent`'s replies were unreadable or illegal, as results show it."""

from collections.abc import Sequence

from dicegym.agents.text_agent import Exchange, ReplyCounts, no_score
from dicegym.common.notices import warn


def count_replies(
    logs: Sequence[list[Exchange] | None], names: Sequence[str]
) -> list[ReplyCounts | None]:
    """For each agent of a match. Any bad reply is named, and mostly failed decisions refused."""
    counts = [None if log is None else ReplyCounts.of(log) for log in logs]
    for index, each in enumerate(counts):
        if each and 2 * each.failed > each.decisions:
            raise no_score(logs[index] or ())
        if each and (each.unreadable or each.illegal):
            rivals = ", ".join([*names[:index], *names[index + 1 :]])
            warn(f"{names[index] or 'an agent'}{rivals and ' against '}{rivals}: {each}")
    return counts
