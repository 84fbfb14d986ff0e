"""Fitted value iteration: the network learns the mean of its own values over the next roll."""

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
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from dicegym.common.jit import Array
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import make_game
from dicegym.train.runs.task import training_seed
from .model import Model
from .self_play import Pairs, SelfPlayGames
from .soap import Soap
from .table_model import TableModel
from .table_self_play import TableGames

MOST_ROUNDS_KEPT = 80
"""Old targets hold learning back, so only the last tenth of the rounds is kept, up to this many."""
LEARNING_RATE, DECAY = 3e-3, 1e-2
SPREAD = 60
"""Turns that are played first, after which the games are at all stages."""
SAVE_EVERY = 50


class Recipe(NamedTuple):
    """A round is one turn in each of `games` games, and meanwhile `steps` on earlier rounds."""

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
    return {name: w.detach().numpy().copy() for name, w in model.ops.layers.named_parameters()}


def _rounds_kept(done: int) -> int:
    return min(2 + done // 10, MOST_ROUNDS_KEPT)


def _learn(model: Model | TableModel, optimizer: Soap, kept: deque[Pairs], recipe: Recipe) -> float:
    """Take a round's steps, and return the root mean square of the errors."""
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
    """Load the weights, and return the rounds that are done."""
    try:
        stored, weights = read_arrays(path, MAX_AGENT_BYTES)
        if stored.get("kind") != kind:
            raise InputError("it is not this trainer's, or is for another number of players")
        model.ops.layers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        return int(stored["training"]["rounds"])
    except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise typer.BadParameter(f"{path} exists, and cannot be resumed: {error}") from None


def train(
    out: Annotated[Path, typer.Argument(help="The agent file. If it exists, training resumes.")],
    rounds: Annotated[
        int | None, typer.Option(min=1, help="The default is as many as the shipped agent had.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    tables: Annotated[
        bool, typer.Option("--tables", help="Train for three to five players, not for two.")
    ] = False,
) -> None:
    """Train an agent like `expert`. One core plays while another learns."""
    recipe = FOR_TABLES if tables else FOR_TWO
    rounds = rounds or recipe.rounds
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Gated layers make tiny numbers, which are slow.
    torch.manual_seed(seed)
    model = recipe.make_model()
    done = _resume(model, out, recipe.kind) if out.exists() else 0
    if done >= rounds:
        raise typer.BadParameter(f"{out} has had {done} rounds already; ask for more --rounds")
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
        for _ in range(SPREAD):
            play.turn(network)
        kept = deque([play.pairs(network)])
        # The first steps of a new optimizer would undo what was learnt, so they move nothing.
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
