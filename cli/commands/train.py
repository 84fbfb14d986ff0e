"""The `train` command."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dicegym.cli import printing
from dicegym.cli.numbers import integer_option
from dicegym.cli.options import Json, Rules, Settings
from dicegym.common.errors import InputError
from dicegym.common.imports import TRAIN_MODULES, require_installed


def train(
    configs: Annotated[
        list[str],
        Argument(
            metavar="CONFIG",
            help="A preset from `dicegym list`, or a YAML file.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run's folder.  [default: a new one in runs/]"),
    ] = None,
    seed: Annotated[int | None, integer_option(help="Override the config's seed.")] = None,
    settings: Settings = None,
    rule: Rules = None,
    resume: Annotated[
        bool,
        Option(
            "--resume",
            help="Resume a run from its checkpoint. Add --set steps=N to train for longer.",
        ),
    ] = False,
    jobs: Annotated[
        int | None,
        integer_option(
            least=1, help="How many configs train at once.  [default: one for each core]"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train an agent from a preset or a config file.

    The run's folder gets the agent, its learning curve and its checkpoints. If you give several
    configs, they train in parallel.

    Example: dicegym train qwixx-solo --set steps=2e6
    """
    require_installed("train", *TRAIN_MODULES)
    from dicegym.train.runs.planning import PlannedRun, plan_run

    if len(configs) > 1 and (out or as_json):
        raise InputError("--out and --json take one config at a time")
    overrides = [*(settings or ()), *(f"rules.{setting}" for setting in rule or ())]
    overrides += [] if seed is None else [f"seed={seed}"]
    planned: list[PlannedRun] = []
    for source in configs:
        planned.append(plan_run(source, overrides, out, resume, [run.folder for run in planned]))

    # These modules import torch, so the usual mistakes are found before this point.
    from dicegym.experiments.workers.side_by_side import run_side_by_side
    from dicegym.train.config.resolved import ResolvedConfig
    from dicegym.train.runs.runner import resolve_run

    runs: dict[Path, ResolvedConfig] = {}
    for run in planned:
        folder, config = run.folder, resolve_run(run)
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
        outcome = f"mean score {printing.number(*estimate, 1)}"
        if figures["opponent"]:
            outcome = f"wins {printing.percent(*estimate)} against {figures['opponent']}"
        rows.append((result["out"], f"{result['steps']:,}", f"{result['seconds']:.0f}", outcome))
    printing.print_table(["run", "steps", "seconds", "final agent, on held-out seeds"], rows)
    printing.say("\nThe brackets hold 95% intervals.")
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
    return printing.command_line(_program(), verb, config.game, folder, *opponents, *rules)


def _program() -> str:
    """Return the command that starts this program. `make train` does not put it on the PATH."""
    script = Path(sys.argv[0])
    return str(script) if script.name == "dicegym" and not shutil.which("dicegym") else "dicegym"
