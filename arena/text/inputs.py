"""Turning a user's observations, masks and replies into decisions and plain text."""

from collections.abc import Mapping

import numpy as np

from dicegym.agents.text.decision import Decision, Prompter
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.decoding import check_decoded


def checked_decisions(prompter: Prompter, observations: object, masks: object) -> list[Decision]:
    """Make a decision of each row. A mask may allow all of the legal actions, or only some.

    Raises:
        InputError: A row cannot be from the prompter's game, so its prompt would be wrong.
    """
    game = prompter.game
    given = np.array(checks.numbers("the observation", observations), np.float32, order="C")
    allowed = checks.numbers("the mask", masks) != 0
    sizes = game.size("full"), game.size("raw")
    if given.shape[1:] not in [(size,) for size in sizes]:
        raise InputError(
            f"an observation must have {sizes[0]} or {sizes[1]} numbers, not the shape "
            f"{given.shape[1:]}: do the game, num_players, variant and wrappers fit?"
        )
    if allowed.shape[1:] != (game.num_actions,):
        raise InputError(
            f"a mask must have {game.num_actions} entries, not the shape {allowed.shape[1:]}"
        )
    if not np.isfinite(given).all():
        raise InputError("an observation holds NaN or infinity")
    if not allowed.any(1).all():
        raise InputError("a mask allows no action")
    # Joining the states as bytes is several times as fast as copying them field by field.
    decoded = (prompter.narrator.decode(observation).tobytes() for observation in given)
    states = np.frombuffer(bytearray().join(decoded), game.state_dtype)
    # The derived fields are left out, since they are blank in the last observation of a game.
    raw = given[:, : game.size("raw")]
    legal = check_decoded(game, raw, states, np.ones(len(raw), bool), "this text game")
    if (illegal := allowed & ~legal).any():
        action = int(np.argwhere(illegal)[0, 1])
        raise InputError(
            f"a mask allows action {action} ({game.action_names[action]}), which is illegal there. "
            "Does the mask belong to other rules, or to another observation?"
        )
    return [
        Decision(prompter, state, mask.nonzero()[0].tolist())
        for state, mask in zip(states, allowed, strict=True)
    ]


def text_of(reply: object) -> str:
    """Return the text of a reply: a string, a chat message, or a list of chat messages.

    In a list, the assistant's last message is the reply. A message without text, such as a tool
    call, gives an empty string.
    """
    if isinstance(reply, str):
        return reply
    messages = [reply] if isinstance(reply, Mapping) else reply
    if not (checks.is_list(messages) and all(isinstance(each, Mapping) for each in messages)):
        raise invalid_value("a reply", reply, "a str or a list of chat messages")
    own = [message for message in messages if message.get("role", "assistant") == "assistant"]
    content = own[-1].get("content") if own else None
    if checks.is_list(content) and all(isinstance(part, Mapping) for part in content):
        return "".join(str(part.get("text") or "") for part in content)
    if not isinstance(content, str | None):
        raise invalid_value("a message's content", content, "a str or a list of parts")
    return content or ""
