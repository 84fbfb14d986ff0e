"""The `list` command."""

from . import printing
from .options import Json


def list_all(as_json: Json = False) -> None:
    """List the envs, the built-in agents, the training presets and the benchmark suites."""
    from dicegym.agents.loading import BUILT_IN
    from dicegym.registration import GYMNASIUM_IDS, PETTINGZOO_IDS
    from dicegym.train.experiments.suite import suites
    from dicegym.train.runs.config import presets

    envs = {"gymnasium": list(GYMNASIUM_IDS), "pettingzoo": list(PETTINGZOO_IDS)}
    if as_json:
        agents = {game: list(names) for game, names in BUILT_IN.items()}
        files = {"presets": list(presets()), "suites": list(suites())}
        printing.print_json({"envs": envs, "agents": agents, **files})
        return
    printing.print_table(["env", "library"], [(i, lib) for lib, ids in envs.items() for i in ids])
    printing.say()
    printing.print_table(
        ["agent", "game", "what it is"],
        [
            (n, game, agent.summary)
            for game, names in BUILT_IN.items()
            for n, agent in names.items()
        ],
    )
    for kind, known in (("preset", presets()), ("suite", suites())):
        printing.say()
        rows = [(name, path.read_text("utf-8").splitlines()[0][2:]) for name, path in known.items()]
        printing.print_table([kind, "what it is"], rows)
