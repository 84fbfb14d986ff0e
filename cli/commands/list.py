"""The `list` command."""

from dicegym.cli import printing
from dicegym.cli.options import Json
from dicegym.envs.core.registry import GAMES
from dicegym.registration import pettingzoo_id


def list_all(as_json: Json = False) -> None:
    """List the envs, their variants, and the built-in agents, algorithms, presets and suites."""
    from dicegym.agents.sources import built_in_agents
    from dicegym.envs.core.game import game_class
    from dicegym.experiments.suites.suite import suites
    from dicegym.train.config.config import ALGORITHM_SUMMARIES
    from dicegym.train.config.loading import presets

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
        printing.print_json({"envs": envs, "variants": offered, "agents": names, **training})
        return
    printing.print_table(["env", "library"], [(i, lib) for lib, ids in envs.items() for i in ids])
    printing.say()
    rows = [(name, game, change) for game in variants for name, change in variants[game].items()]
    printing.print_table(["variant", "game", "what changes"], rows)
    printing.say()
    rows = [(name, game, a.summary) for game in agents for name, a in agents[game].items()]
    printing.print_table(["agent", "game", "what it is"], rows)
    printing.say()
    printing.print_table(["algorithm", "what it is"], ALGORITHM_SUMMARIES.items())
    for kind, known in (("preset", presets()), ("suite", suites())):
        printing.say()
        summaries = (path.read_text("utf-8").splitlines()[0][2:] for path in known.values())
        printing.print_table([kind, "what it is"], zip(known, summaries, strict=True))
