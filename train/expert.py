"""Trains `expert`: a value network for two-player Qwixx, by TD(λ) in pure self-play.

python -m dicegym.train.expert runs/expert.npz
"""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn import functional

from ..agents.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from ..agents.network import FORMAT
from ..agents.qwixx.expert import KIND, best_plans, judge_plans
from ..agents.qwixx.plans import COLOR_PART, INPUTS, LOCKS, OTHERS_PART, WHITE_PART, describe
from ..agents.qwixx.value_network import ALL_ROWS, SAME_WAY, ValueNetwork, head, table_parts
from ..envs.engine import Engine
from ..envs.games import Setup
from ..envs.jit import Array
from ..envs.progress import progress_bar
from ..envs.qwixx.rules import PASS
from .policies import TorchOps
from .task import training_seed

GAMES, TURNS = 2048, 32
"""One round of self-play: this many turns in each of this many games."""
BATCHES = 12
LEARNING_RATE = 3e-3
TRACE = 0.6
EXPLORATION, NOISE = 0.2, 0.25
"""In this share of turns the plans' log-odds are blurred by this much."""
SAVE_EVERY = 50


class Experience(NamedTuple):
    inputs: Tensor
    targets: Tensor


class Model(nn.Module):
    """The torch twin of `ValueNetwork`."""

    def __init__(self) -> None:
        super().__init__()
        self.ops = TorchOps(nn.ReLU)
        self(torch.zeros(1, INPUTS, dtype=torch.int64))

    def forward(self, inputs: Tensor) -> Tensor:
        table = torch.cat(table_parts(self.ops))
        sums = functional.embedding_bag(inputs.reshape(-1, 2), table, mode="sum")
        parts = torch.split(sums.reshape(len(inputs), 3, -1), [ALL_ROWS, SAME_WAY], 2)
        rising, falling, rest = parts[1].unbind(1)
        same_way = (rising + rest).relu() + (falling + rest).relu()
        log_odds: Tensor = head(self.ops, torch.cat([parts[0].sum(1).relu(), same_way], 1))
        return log_odds

    def weights(self) -> dict[str, Array]:
        return {name: w.detach().numpy().copy() for name, w in self.ops.layers.named_parameters()}


def play_turn(engine: Engine, plan: Array) -> Array:
    """Carry out a plan in every game. Returns which of them ended, and starts those anew."""
    rows, rollers = engine.all_rows, engine.games["active"].copy()
    actions = np.full((len(rows), 2), PASS)
    actions[rows, rollers], actions[rows, 1 - rollers] = plan["white"], plan["others_white"]
    engine.step(actions, rows)
    actions[rows, rollers], actions[rows, 1 - rollers] = plan["color"], PASS
    engine.step(actions, rows)
    ended = engine.out.terminated.copy()
    engine.reset(rows=np.flatnonzero(ended))
    return ended


def choose_turns(
    engine: Engine, network: ValueNetwork, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each game's plan, its chance of winning for the roller, and whether it is the best plan.

    To save two thirds of the work, the roller plans as if the other will pass, and the other then
    answers that plan. Only where the white sum can lock a row are all plans weighed.
    """
    games = engine.games
    simple = (games["legal"][:, 0] | games["legal"][:, 1]) & LOCKS == 0
    exploring = rng.random(GAMES) < EXPLORATION
    greedy = np.ones(GAMES, bool)

    def pick(allowed: Array) -> tuple[Array, Array]:
        plans, ends, values = judge_plans(engine.game, network, games, allowed)
        blurred, noisy = np.repeat(exploring, np.diff(ends, prepend=0)), values.copy()
        noisy[blurred] += NOISE * rng.standard_normal(blurred.sum(), np.float32)
        played = best_plans(plans, ends, noisy)
        greedy[played != best_plans(plans, ends, values)] = False
        return plans.take(played), values[played]

    allowed = np.full((GAMES, 3), -1)
    allowed[:, OTHERS_PART] = 1 << PASS
    plan, _ = pick(allowed)
    allowed[:, OTHERS_PART] = -1
    allowed[simple, WHITE_PART] = np.int64(1) << plan["white"][simple]
    allowed[simple, COLOR_PART] = np.int64(1) << plan["color"][simple]
    plan, log_odds = pick(allowed)
    return plan, 1 / (1 + np.exp(-log_odds)), greedy


def self_play(engine: Engine, network: ValueNetwork, rng: np.random.Generator) -> Experience:
    inputs = np.empty((TURNS, GAMES, INPUTS), np.int32)
    targets = np.empty((TURNS, GAMES), np.float32)
    greedy, ended = np.empty((2, TURNS, GAMES), bool)
    for turn in range(TURNS):
        describe(engine.games, inputs[turn])
        plan, targets[turn], greedy[turn] = choose_turns(engine, network, rng)
        ended[turn] = play_turn(engine, plan)
    for turn in reversed(range(TURNS - 1)):  # The next position is the other player's.
        trace = TRACE * (greedy[turn + 1] & ~ended[turn])
        targets[turn] += trace * (1 - targets[turn + 1] - targets[turn])
    return Experience(torch.tensor(inputs[greedy]).long(), torch.tensor(targets[greedy]))


def train(
    out: Annotated[Path, typer.Argument(help="The agent file. If it exists, training resumes.")],
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of 65,536 turns.")] = 4500,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train an agent like `expert`, on one core."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model, done = Model(), 0
    if out.exists():
        stored, weights = read_arrays(out, MAX_AGENT_BYTES)
        if stored.get("kind") != KIND:
            raise typer.BadParameter(f"{out} exists, and is not this trainer's")
        model.ops.layers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        done = stored["training"]["rounds"]
    out.parent.mkdir(parents=True, exist_ok=True)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    engine = Engine(Setup.read("qwixx", {"features": "raw"}), GAMES)
    engine.reset(training_seed(seed, done))
    rng = np.random.default_rng([seed, done])
    with threadpool_limits(1, "blas"), progress_bar("expert", rounds) as advance:
        for number in range(done + 1, rounds + 1):
            inputs, targets = self_play(engine, ValueNetwork(model.weights()), rng)
            warm = min((number - done) / 10, 1)
            optimiser.param_groups[0]["lr"] = (
                LEARNING_RATE * warm * (1 - (number - 1) / rounds) ** 2
            )
            for batch in torch.randperm(len(targets)).chunk(BATCHES):
                optimiser.zero_grad()
                loss = functional.binary_cross_entropy_with_logits(
                    model(inputs[batch]), targets[batch]
                )
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
            if number % SAVE_EVERY == 0 or number == rounds:
                training = {"method": "TD(lambda) self-play", "rounds": number, "seed": seed}
                facts = {"game": "qwixx", "env_version": 0, "rules": engine.game.rules}
                metadata = {"format": FORMAT, "kind": KIND, **facts, "greedy": True}
                write_arrays(out, {**metadata, "training": training}, model.weights())
            advance(number, f"round {number}")


if __name__ == "__main__":
    typer.run(train)
