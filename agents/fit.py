"""The one check that an agent is in the env that it was made for, however it was given."""

from dicegym.common.errors import InputError, located
from dicegym.common.notices import warn
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance
from .base import Agent

_TO_TRY = "To try it anyway, pass transfer=True, or --transfer on the command line"


def check_fit(agent: Agent, name: str, game: Game | None, env: Provenance, transfer: bool) -> None:
    """Refuse another game, other rules or other observations, or warn where that is in doubt.

    `game` is `None` in an env that is not ours.
    """
    made, transfer = agent.made_for, transfer or agent.transferred
    with located(f"{name} does not fit this game"):
        if made is not None:
            _check_game(agent, made, env)
            if game is not None:
                _check_rules(agent, name, made, game, transfer)
            if not transfer:
                _check_wrappers(agent, name, made, env)
        elif agent.features and env["wrappers"]:
            warn(f"{name} does not say what it was trained on, and gets unwrapped observations")
        if game is not None and (
            agent.num_actions not in (None, game.num_actions)
            or (agent.features and game.size(agent.features) not in (agent.sizes or ()))
        ):
            raise InputError(f"its inputs or outputs are not those of {game.spec.env_name}")


def _env_name(env: Provenance) -> str:
    return env["game"] if env["env_version"] is None else f"{env['game']}_v{env['env_version']}"


def _check_game(agent: Agent, made: Provenance, env: Provenance) -> None:
    if _env_name(made) == _env_name(env):
        return
    difference = f"it was {agent.verb} on {_env_name(made)}, not {_env_name(env)}"
    if made["env_version"] is not None or env["env_version"] is not None:
        raise InputError(difference)
    warn(f"an agent may not fit this game: {difference}")  # A subclass may be the same game.


def _check_rules(agent: Agent, name: str, made: Provenance, game: Game, transfer: bool) -> None:
    rules = game.default_rules | made["rules"]
    unlike = game.rules_unlike(rules)
    if "num_players" in unlike:
        players = f"num_players={rules['num_players']}, not {game.num_players}"
        raise InputError(f"it was {agent.verb} for {players}")
    if not unlike or agent.other_rules == "plays" or (transfer and agent.other_rules != "refuses"):
        return
    differences = "; ".join(f"{key}={rules[key]}, not {value}" for key, value in unlike.items())
    if agent.other_rules == "doubts":
        warn(f"{name} was first trained with {differences}")
    else:
        advice = "It plays no others" if agent.other_rules == "refuses" else _TO_TRY
        raise InputError(f"it was {agent.verb} with {differences}. {advice}")


def _check_wrappers(agent: Agent, name: str, made: Provenance, env: Provenance) -> None:
    if made["altered"] is False or (made["wrappers"] == env["wrappers"] and made["wrappers"]):
        return
    own, here = ({wrapper.partition("(")[0] for wrapper in e["wrappers"]} for e in (made, env))
    listed = ", ".join(agent.wrapper_names or made["wrappers"]) or "no wrapper"
    if made["altered"] and not own <= here:
        raise InputError(
            f"it needs the wrappers that changed its observations: {listed}. {_TO_TRY}"
        )
    if made["wrappers"] != env["wrappers"] or made["env_version"] is not None:
        now = ", ".join(env["wrappers"]) or "none"
        warn(f"{name} may not see what it saw in training, behind {listed}: the env here has {now}")
