"""Fitted value iteration: the network learns the mean of its own values over the next roll."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch.nn import functional

from dicegym.agents.neural.trained import FORMAT
from dicegym.agents.qwixx.expert.agent import KIND
from dicegym.agents.qwixx.expert.outcomes import INPUTS
from dicegym.agents.qwixx.expert.value_network import ValueNetwork
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from dicegym.common.progress import progress_bar
from dicegym.train.runs.task import training_seed
from .model import Model
from .self_play import Pairs, SelfPlayGames
from .soap import Soap

GAMES = 2048
"""A round is one turn in each of these games, and meanwhile `STEPS` on earlier rounds."""
STEPS, BATCH = 44, 1024
MOST_ROUNDS_KEPT = 80
"""Old targets hold learning back, so only the last tenth of the rounds is kept, up to this many."""
LEARNING_RATE, DECAY = 3e-3, 1e-2
DIFFERENCES = 4
"""Play depends on the differences between close outcomes, so their errors weigh more."""
SPREAD = 60
"""Turns that are played first, after which the games are at all stages."""
SAVE_EVERY = 50


def _learn(model: Model, optimizer: Soap, kept: deque[Pairs]) -> float:
    """Returns the root mean square error of the win probabilities."""
    inputs, win_probs = map(np.concatenate, zip(*kept, strict=True))
    squares = 0.0
    for batch in torch.randint(len(win_probs), (STEPS, BATCH)).numpy():
        targets = torch.from_numpy(win_probs[batch])
        log_odds = model(inputs[batch].reshape(-1, INPUTS)).view(-1, 2)
        errors = log_odds.sigmoid() - targets
        loss = functional.binary_cross_entropy_with_logits(log_odds, targets)
        loss = loss + DIFFERENCES * errors.diff().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        squares += errors.square().mean().item()
    return float(np.sqrt(squares / STEPS))


def _resume(model: Model, path: Path) -> int:
    """Returns the rounds that are done."""
    try:
        stored, weights = read_arrays(path, MAX_AGENT_BYTES)
        if stored.get("kind") != KIND:
            raise InputError("it is not this trainer's")
        model.ops.layers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        return int(stored["training"]["rounds"])
    except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise typer.BadParameter(f"{path} exists, and cannot be resumed: {error}") from None


def train(
    out: Annotated[Path, typer.Argument(help="The agent file. If it exists, training resumes.")],
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of about 4,000 positions.")] = 5400,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train an agent like `expert`. One core plays while another learns."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model = Model()
    done = _resume(model, out) if out.exists() else 0
    if done >= rounds:
        raise typer.BadParameter(f"{out} has had {done} rounds already; ask for more --rounds")
    out.parent.mkdir(parents=True, exist_ok=True)
    optimizer = Soap(model.parameters(), LEARNING_RATE, DECAY)
    play = SelfPlayGames(GAMES, training_seed(seed, done))
    with ThreadPoolExecutor(1) as player, progress_bar("expert", rounds) as advance:
        network = ValueNetwork(model.weights())
        for _ in range(SPREAD):
            play.turn(network)
        kept = deque([play.pairs(network)])
        for number in range(done + 1, rounds + 1):
            coming = player.submit(play.pairs, ValueNetwork(model.weights()))
            schedule = min((number - done) / 10, 1 - (number - 1) / rounds)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
            error = _learn(model, optimizer, kept)
            kept.append(coming.result())
            if len(kept) > min(2 + number // 10, MOST_ROUNDS_KEPT):
                kept.popleft()
            if number % SAVE_EVERY == 0 or number == rounds:
                training = {"method": "fitted value iteration", "rounds": number, "seed": seed}
                facts = {"game": "qwixx", "env_version": 0, "rules": play.engine.game.rules}
                metadata = {"format": FORMAT, "kind": KIND, **facts, "greedy": False}
                write_arrays(out, {**metadata, "training": training}, model.weights())
            advance(number, f"round {number}, error {error:.4f}")
