"""Trains a value network for `expert` by fitted value iteration.

The target for a position is the network's own value after the next turn, averaged over the dice.
One thread generates positions and targets by self-play, while the main thread fits the network to
the data of the previous rounds.
"""

from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer

from dicegym.agents.neural.metadata import FORMAT
from dicegym.agents.qwixx.expert.agent import KIND
from dicegym.agents.qwixx.expert.table_agent import TABLE_KIND
from dicegym.agents.qwixx.expert.table_network import TableNetwork
from dicegym.agents.qwixx.expert.value_network import ValueNetwork
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import make_game
from dicegym.train.runs.task import training_seed
from .model import Model
from .self_play import Pairs, SelfPlayGames
from .soap import Soap
from .table_model import TableModel
from .table_self_play import TableGames

MOST_ROUNDS_KEPT = 80
"""The maximum size of the replay buffer, in rounds.

Below that size, the buffer holds about the latest tenth of the rounds so far. Older targets come
from a weaker network, and would slow learning down.
"""
LEARNING_RATE, DECAY = 3e-3, 1e-2
WARM_UP_TURNS = 60
"""The turns that are played before training, so that the games are spread over all stages."""
SAVE_EVERY = 50


class Recipe(NamedTuple):
    """The classes and sizes for training one of the two networks.

    In each of `rounds` rounds, one turn is played in each of `games` games. Meanwhile, the
    optimizer takes `steps` steps with `batch` pairs each, drawn from earlier rounds.
    """

    kind: str
    make_model: Callable[[], Model | TableModel]
    make_network: Callable[[Mapping[str, Array]], Any]
    make_games: Callable[[int, int], SelfPlayGames | TableGames]
    games: int
    steps: int
    batch: int
    rounds: int


FOR_TWO = Recipe(KIND, Model, ValueNetwork, SelfPlayGames, 2048, 44, 1024, 5400)
FOR_TABLES = Recipe(TABLE_KIND, TableModel, TableNetwork.of, TableGames, 1536, 10, 1024, 5000)


def weights_of(model: Model | TableModel) -> dict[str, Array]:
    """Return a copy of the model's weights, named as in a weight file."""
    return {name: w.detach().numpy().copy() for name, w in model.ops.layers.named_parameters()}


def _rounds_kept(done: int) -> int:
    """Return the size of the replay buffer, in rounds, after `done` rounds of training."""
    return min(2 + done // 10, MOST_ROUNDS_KEPT)


def _learn(model: Model | TableModel, optimizer: Soap, kept: deque[Pairs], recipe: Recipe) -> float:
    """Take one round's optimizer steps, and return the root mean square error."""
    inputs, targets = map(np.concatenate, zip(*kept, strict=True))
    squares = 0.0
    for batch in torch.randint(len(targets), (recipe.steps, recipe.batch)).numpy():
        loss, errors = model.loss(inputs[batch], torch.from_numpy(targets[batch]))
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        squares += errors.square().mean().item()
    return float(np.sqrt(squares / recipe.steps))


def _resume(model: Model | TableModel, path: Path, kind: str) -> int:
    """Load the weights in `path` into the model, and return their number of training rounds."""
    try:
        stored, weights = read_arrays(path, MAX_AGENT_BYTES)
        if stored.get("kind") != kind:
            raise InputError(
                "this trainer did not write it, or it is for another number of players"
            )
        model.ops.layers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        return int(stored["training"]["rounds"])
    except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise typer.BadParameter(f"{path} exists, and cannot be resumed: {error}") from None


def train(
    out: Annotated[Path, typer.Argument(help="The agent file. If it exists, training resumes.")],
    rounds: Annotated[
        int | None, typer.Option(min=1, help="Rounds in total. Default: as for the shipped agent.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    tables: Annotated[
        bool, typer.Option("--tables", help="Train for three to five players, not for two.")
    ] = False,
) -> None:
    """Train an agent like `expert`. One core plays games while another fits the network."""
    recipe = FOR_TABLES if tables else FOR_TWO
    rounds = rounds or recipe.rounds
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Gated layers produce denormal floats, which are slow.
    torch.manual_seed(seed)
    model = recipe.make_model()
    done = _resume(model, out, recipe.kind) if out.exists() else 0
    if done >= rounds:
        raise typer.BadParameter(
            f"{out} has been trained for {done} rounds already; ask for more --rounds"
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    optimizer = Soap(model.parameters(), LEARNING_RATE, DECAY)
    play = recipe.make_games(recipe.games, training_seed(seed, done))
    rules = dict(make_game("qwixx").rules)
    if tables:
        del rules["num_players"]
    metadata = {"format": FORMAT, "kind": recipe.kind, "game": "qwixx", "env_version": 0}
    metadata |= {"rules": rules, "greedy": tables}
    with ThreadPoolExecutor(1) as player, progress_bar("expert", rounds) as advance:
        network = recipe.make_network(weights_of(model))
        for _ in range(WARM_UP_TURNS):
            play.turn(network)
        kept = deque([play.pairs(network)])
        # When resuming, refill the replay buffer and warm up the optimizer's statistics with a
        # learning rate of 0. The first steps of a fresh optimizer would otherwise damage the
        # weights.
        optimizer.param_groups[0]["lr"] = 0.0
        for _ in range(_rounds_kept(done) - 1 if done else 0):
            coming = player.submit(play.pairs, network)
            _learn(model, optimizer, kept, recipe)
            kept.append(coming.result())
        for number in range(done + 1, rounds + 1):
            coming = player.submit(play.pairs, recipe.make_network(weights_of(model)))
            schedule = min((number - done) / 10, 1 - (number - 1) / rounds)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
            error = _learn(model, optimizer, kept, recipe)
            kept.append(coming.result())
            if len(kept) > _rounds_kept(number):
                kept.popleft()
            if number % SAVE_EVERY == 0 or number == rounds:
                training = {"method": "fitted value iteration", "rounds": number, "seed": seed}
                write_arrays(out, metadata | {"training": training}, weights_of(model))
            advance(number, f"round {number}, error {error:.4f}")
