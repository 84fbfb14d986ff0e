"""The `match` and `tournament` commands."""

from typing import TYPE_CHECKING, Any

import dicegym
from dicegym.cli.options import (
    Agents,
    AnyGame,
    Games,
    Json,
    Record,
    Rules,
    Seed,
    Transfer,
    Wrappers,
    read_keywords,
    read_wrappers,
)
from dicegym.cli.printing import number, percent, print_json, print_table, say
from dicegym.common.errors import InputError

if TYPE_CHECKING:
    from dicegym.envs.adapters.description import Wrapper


def _read(
    game: str, agents: list[str], rule: list[str] | None, wrapper: list[str] | None
) -> tuple[dict[str, Any], dict[str, list["Wrapper"]]]:
    for_wrappers = ("mask_in", "reward") if wrapper else ()
    rules = read_keywords(game, rule, *for_wrappers)
    taken = {"game", "agents", "games", "seed", "transfer", "record", "progress", "wrappers"}
    if clashes := sorted(taken & {*rules}):
        raise InputError(f"--rule cannot pass {clashes[0]} on: set it in a function of your own")
    return rules, read_wrappers(agents, wrapper)


def match(
    game: AnyGame,
    agents: Agents,
    games: Games = None,
    seed: Seed = 0,
    rule: Rules = None,
    record: Record = None,
    transfer: Transfer = False,
    wrapper: Wrappers = None,
    as_json: Json = False,
) -> None:
    """Play agents against each other, and print their win rates and scores.

    Give one agent for each player. The agents take turns in the seats. Outright wins are games that
    an agent wins alone, and the win share also counts 1/k of a win that k players share.

    Example: dicegym match qwixx ippo heuristic --games 1e4
    """
    rules, wrappers = _read(game, agents, rule, wrapper)
    result = dicegym.match(
        game,
        agents,
        games,
        seed,
        transfer=transfer,
        record=record,
        progress=True,
        wrappers=wrappers,
        **rules,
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
    fate = "counted as ties" if result.distinct_seeds is None else "scored as they stood"
    cut = f", {result.truncated:,} cut off and {fate}" if result.truncated else ""
    seeds = result.games // len(agents)
    if (distinct := result.distinct_seeds or seeds) < seeds:
        cut += f", on {seeds:,} seeds of which {distinct:,} gave distinct games"
    return say(f"\n{result.games:,} games{cut}. Intervals are at 95%.")


def tournament(
    game: AnyGame,
    agents: Agents,
    games: Games = None,
    seed: Seed = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    wrapper: Wrappers = None,
    as_json: Json = False,
) -> None:
    """Play a round-robin tournament, and give each agent an Elo rating.

    To rate the snapshots of one run, give the run's history folder as an agent. --games counts the
    games of each pairing.

    Example: dicegym tournament qwixx ippo ppo heuristic genetic
    """
    rules, wrappers = _read(game, agents, rule, wrapper)
    result = dicegym.tournament(
        game, agents, games, seed, transfer=transfer, progress=True, wrappers=wrappers, **rules
    )
    if as_json:
        return print_json(result.to_dict())
    ranked = list(enumerate(result.agents))
    if result.regressions is None:  # The agents of a history stay in their order.
        ranked.sort(key=lambda entry: -entry[1].rating)
    rows = [
        [agent.name, number(agent.rating, agent.rating_ci, 0)]
        + ["" if (share := result.win_shares[i][j]) is None else f"{share:.1%}" for j, _ in ranked]
        for i, agent in ranked
    ]
    print_table(["agent", "Elo", *(f"vs {agent.name}" for _, agent in ranked)], rows)
    if result.num_players == 2:
        say(f"\nA cell is the row's win share against the column, over {result.games:,} games.")
        say("Intervals are at 95%.")
    else:
        lineups = f"{result.games:,} games for each line-up of {result.num_players}"
        say("\nA cell is the row's share of the wins that went to the row or to the column.")
        say(f"There were {lineups} agents. Intervals are at 95%.")
    for a, b, c in result.cycles:
        say(f"A cycle: {a} beats {b}, which beats {c}, which beats {a}.")
    for later, earlier in result.regressions or ():
        say(f"{later} loses to the earlier {earlier}.")
    if result.regressions is not None and not result.cycles:
        say("There is no significant cycle, in which A beats B, B beats C, and C beats A.")
    if result.regressions == []:
        say("No snapshot loses significantly to an earlier one.")
    return None
