"""The `list` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from dicegym.cli.options import Json
from dicegym.cli.printing import print_json, print_table, say
from dicegym.envs.core.registry import GAMES
from dicegym.registration import pettingzoo_id


def list_all(
    every_preset: Annotated[
        bool,
        Option("--all", help="Also list the presets of the shipped agents and tuned baselines."),
    ] = False,
    as_json: Json = False,
) -> None:
    """List the presets, agents, algorithms, suites, envs and variants.

    A preset is a ready-made config for `dicegym train`, and a suite is a set of runs for `dicegym
    benchmark`. The JSON always has every preset.

    Example: dicegym list --all
    """
    from dicegym.agents.sources import built_in_agents
    from dicegym.envs.core.game import game_class
    from dicegym.experiments.suites.suite import suites
    from dicegym.train.config.config import ALGORITHM_SUMMARIES
    from dicegym.train.config.loading import presets, starter_presets

    envs = {
        "gymnasium": [env_id for spec in GAMES.values() for env_id in spec.gymnasium_ids],
        "pettingzoo": [pettingzoo_id(spec) for spec in GAMES.values()],
    }
    agents = {game: built_in_agents(spec) for game, spec in GAMES.items()}
    variants = {game: game_class(spec).variants for game, spec in GAMES.items()}
    if as_json:
        names = {game: list(known) for game, known in agents.items()}
        training = {
            "algorithms": list(ALGORITHM_SUMMARIES),
            "presets": list(presets()),
            "suites": list(suites()),
        }
        offered = {game: list(known) for game, known in variants.items()}
        print_json({"envs": envs, "variants": offered, "agents": names, **training})
        return
    shown = presets() if every_preset else starter_presets()
    say("Presets, for `dicegym train PRESET`\n")
    print_table(["preset", "what it trains"], _summaries(shown))
    if hidden := len(presets()) - len(shown):
        say(
            f"\n`dicegym list --all` adds {hidden} presets: the shipped agents and tuned baselines."
        )
    say("\n\nAgents, for `dicegym match GAME AGENT AGENT`\n")
    rows = [(name, game, a.summary) for game in agents for name, a in agents[game].items()]
    print_table(["agent", "game", "what it is"], rows)
    say("\n\nAlgorithms, for `dicegym train PRESET --set algorithm=ALGORITHM`\n")
    print_table(["algorithm", "what it is"], ALGORITHM_SUMMARIES.items())
    say("\n\nSuites, for `dicegym benchmark SUITE`\n")
    print_table(["suite", "what it is"], _summaries(suites()))
    say("\n\nEnvs, for `gymnasium.make` and `pettingzoo.make`\n")
    print_table(["env", "library"], [(i, library) for library, ids in envs.items() for i in ids])
    say("\n\nVariants, for `--rule variant=VARIANT`\n")
    rows = [(name, game, change) for game in variants for name, change in variants[game].items()]
    print_table(["variant", "game", "what changes"], rows)


def _summaries(files: Mapping[str, Path]) -> list[tuple[str, str]]:
    """Pair each name with the comment in the first line of its file."""
    return [(name, file.read_text("utf-8").splitlines()[0][2:]) for name, file in files.items()]
