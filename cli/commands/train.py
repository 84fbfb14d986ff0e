"""The `train` command."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dicegym.cli import printing
from dicegym.cli.options import Json, Rules, Settings
from dicegym.common.errors import InputError
from dicegym.common.imports import TRAIN_MODULES, require_installed


def train(
    configs: Annotated[
        list[str],
        Argument(metavar="CONFIG", help="A preset's name or a YAML file.", show_default=False),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run's folder. The default is a new one in runs/."),
    ] = None,
    seed: Annotated[int | None, Option(help="Overrides the config's seed.")] = None,
    settings: Settings = None,
    rule: Rules = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue a run. Add --set steps=N to train for longer.")
    ] = False,
    jobs: Annotated[
        int | None,
        Option(min=1, help="How many configs train at once. The default fills the cores."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train an agent with Stable-Baselines3. Several configs are trained side by side."""
    require_installed("train", *TRAIN_MODULES)
    from dicegym.cli.early_checks import check_config

    if len(configs) > 1 and (out or as_json):
        raise InputError("--out and --json take one config at a time")
    overrides = [*(settings or ()), *(f"rules.{setting}" for setting in rule or ())]
    overrides += [] if seed is None else [f"seed={seed}"]
    for source in configs:
        check_config(source, overrides)

    from dicegym.experiments.workers.side_by_side import run_side_by_side
    from dicegym.train.config.resolved import ResolvedConfig
    from dicegym.train.runs.runner import set_up_run

    runs: dict[Path, ResolvedConfig] = {}
    for source in configs:
        folder, config = set_up_run(source, overrides, out, resume, runs)
        if runs.setdefault(folder, config) != config:
            raise InputError(f"two of the configs would resume {folder}: give one at a time")
    results = run_side_by_side(runs, resume, jobs)
    if as_json:
        printing.print_json(results[0])
    else:
        _print_results(results)


def _print_results(results: list[dict[str, Any]]) -> None:
    rows = []
    for result in results:
        figures = result["evaluation"]
        name = "win_rate" if figures["opponent"] else "mean_score"
        estimate = figures[name], figures[f"{name}_ci"]
        outcome = f"scores {printing.number(*estimate, 1)}"
        if figures["opponent"]:
            outcome = f"wins {printing.percent(*estimate)} against {figures['opponent']}"
        rows.append((result["out"], f"{result['steps']:,}", f"{result['seconds']:.0f}", outcome))
    printing.print_table(["run", "steps", "seconds", "on held-out seeds"], rows)
    commands = [_next_command(result["out"]) for result in results]
    if any(commands):
        printing.say("\nTry next:\n" + "\n".join(f"  {line}" for line in commands if line))


def _next_command(folder: str) -> str | None:
    """Suggest a command that shows the run's agent at play, if there is a simple one."""
    from dicegym.envs.core.game import make_game
    from dicegym.envs.core.registry import GAMES
    from dicegym.train.config.loading import load

    config = load(Path(folder, "config.yaml"))
    # Prefix a bare name with "./", since the folder may have the name of a built-in agent.
    folder = folder if os.sep in folder else f".{os.sep}{folder}"
    plain = config.game in GAMES and not (config.wrappers or config.rule_variations)
    if not (plain and any(Path(folder).glob("agent.*"))):
        return None
    defaults = make_game(config.game).defaults
    game = make_game(config.game, **{k: v for k, v in config.rules.items() if k in defaults})
    opponents = [str(config.evaluation.opponent)] * (game.num_players - 1)
    rules = [w for key, value in game.changed_rules().items() for w in ("--rule", f"{key}={value}")]
    verb = "watch" if opponents or not game.spec.solver else "grade"
    return shlex.join([_program(), verb, config.game, folder, *opponents, *rules])


def _program() -> str:
    """Return the command that starts this program. `make train` does not put it on the PATH."""
    script = Path(sys.argv[0])
    return str(script) if script.name == "dicegym" and not shutil.which("dicegym") else "dicegym"
