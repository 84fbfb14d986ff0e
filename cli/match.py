"""The `match` and `tournament` commands."""

import dicegym
from .options import Agents, GameName, Games, Json, Record, Rules, Seed, Transfer, read_rules
from .printing import number, percent, print_json, print_table, say


def match(
    game: GameName,
    agents: Agents,
    games: Games = 10_000,
    seed: Seed = 0,
    rule: Rules = None,
    record: Record = None,
    transfer: Transfer = False,
    as_json: Json = False,
) -> None:
    """Play agents against each other, one for each seat."""
    rules = read_rules(game, rule, "features", "illegal")
    result = dicegym.match(
        game, agents, games, seed, transfer=transfer, record=record, progress=True, **rules
    )
    if as_json:
        return print_json(result.to_dict())
    columns = {
        "agent": [a.name for a in result.agents],
        "outright wins": [percent(a.win_rate, a.win_rate_ci) for a in result.agents],
        "win share": [percent(a.win_share, a.win_share_ci) for a in result.agents],
        "mean score": [number(a.mean_score, a.mean_score_ci) for a in result.agents],
    }
    shown = list(columns) if len(agents) > 1 else ["agent", "mean score"]
    print_table(shown, zip(*(columns[name] for name in shown), strict=True))
    cut = f", {result.truncated:,} cut off and counted as ties" if result.truncated else ""
    return say(f"\n{result.games:,} games{cut}. Intervals are at 95%.")


def tournament(
    game: GameName,
    agents: Agents,
    games: Games = 10_000,
    seed: Seed = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    as_json: Json = False,
) -> None:
    """Play a round robin of two-player matches, and rate the agents."""
    rules = read_rules(game, rule, "features", "illegal")
    result = dicegym.tournament(
        game, agents, games, seed, transfer=transfer, progress=True, **rules
    )
    if as_json:
        return print_json(result.to_dict())
    ranked = sorted(enumerate(result.agents), key=lambda entry: -entry[1].rating)
    rows = [
        [agent.name, number(agent.rating, agent.rating_ci, 0)]
        + ["" if i == j else f"{result.win_shares[i][j]:.1%}" for j, _ in ranked]
        for i, agent in ranked
    ]
    print_table(["agent", "Elo", *(f"vs {agent.name}" for _, agent in ranked)], rows)
    return say(f"\nWin shares over {result.games:,} games for each pair. Intervals are at 95%.")
