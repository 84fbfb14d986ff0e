"""`load_agent`, which returns an agent that users can call in their own code."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription, Wrapper, is_a_function
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import make_game
from dicegym.envs.kwargs import AnyKwargs
from .base import Agent
from .binding import bind, loaded
from .sources import AgentSource, name_of
from .wrapped.agent import behind_wrappers


def load_agent(
    agent: AgentSource,
    game: object,
    *,
    seed: int | None = None,
    greedy: bool | None = None,
    transfer: bool = False,
    wrappers: Sequence[Wrapper] = (),
    **rules: Unpack[AnyKwargs],
) -> Agent | Any:
    """Load an agent for a game.

    If you pass an env, the agent is checked against that env's rules and wrappers. If you name a
    game, the agent can check only the observations that it gets, and it raises an error for one
    that belongs to other rules.

    An agent that was trained on plain observations also gets plain observations in a wrapped env.
    Wrappers are recognized by their class and their numeric and text attributes, or by their class
    alone if those attributes differ in every new env.

    An SB3 model under a `VecEnv` wrapper other than `VecNormalize` or `VecFrameStack` is rejected
    if that wrapper changed its last training observation. Otherwise it plays with a warning,
    because a change to its actions cannot be detected. A bare policy, or a model that was loaded
    with another env, also plays with a warning, because it may have been trained under
    `VecNormalize`.

    An agent's wrappers receive the opponents' real actions, or their own first legal action if
    their mask forbids the real one. So a wrapper that shows opponents' actions to its agent is
    correct only if no player's wrappers renumber or forbid actions.

    Args:
        agent: A built-in agent's name, a run folder, an `.npz` or `.onnx` file, an SB3
            model, a torch module, `"package.module:factory"`, or any object with `act`.
        game: `"qwixx"` or `"snowman"`; or a function that makes a PettingZoo env, or its import
            path; or the env or batch that the agent will play in, whose rules it then takes.
        seed: Seeds the agent's own choices. In a match or an env, they depend on both this seed and
            each game's seed.
        greedy: Whether a trained agent plays its best action or samples. The default is stored in
            its file: the best action in Qwixx, and a sample in Snowman. For a bare torch module in
            Snowman, this argument is required: `True` for action values, `False` for logits.
        transfer: Accept an agent that was trained with other rules or behind other wrappers.
        wrappers: Functions that wrap an env, or their import paths, from the innermost out. They
            apply to this agent only, and its `act` takes the wrapped env's observations.
        **rules: `num_players` and the game's rules, or the keywords of the function. With
            `wrappers`, also the options of the env that they wrap, such as `mask_in`.

    Returns:
        An agent with `act(observation, mask)` and, if it is one of ours, `probabilities`.

    Raises:
        InputError: There is no such agent, or it does not fit this game, or `seed` or `greedy`
            can have no effect on it.
    """
    wrappers, name = checks.items("wrappers", wrappers), name_of(agent)
    env = _describe(game, rules, bool(wrappers))
    source = behind_wrappers(agent, wrappers, env, rules, greedy)
    result = loaded(source, name, env, greedy, checks.flag("transfer", transfer))
    bind(result, env, name=name)
    if seed is not None:
        if not callable(set_seed := getattr(result, "seed", None)):
            raise InputError(f"seed has no effect on {name}, which has no seed()")
        set_seed(seed)
    return result


def _describe(game: object, rules: Mapping[str, object], has_wrappers: bool) -> EnvDescription:
    if isinstance(game, str) and not is_a_function(game):
        if has_wrappers:
            return EnvDescription.of_config(EnvConfig.from_kwargs(game, rules))
        return EnvDescription.of_game(make_game(game, **rules))
    if isinstance(game, str) or callable(game):
        return EnvDescription.of_function(game, rules)
    env = EnvDescription.of_instance(game)
    if rules:
        raise InputError(f"an env has its own rules: leave out {', '.join(rules)}")
    if has_wrappers and not env.is_plain:
        raise InputError("wrappers need the game's name, or the function that makes the env")
    return env
