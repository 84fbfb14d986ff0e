"""How a learner does against a fixed opponent, on dice that no run trains on."""

from typing import Any

import numpy as np

from dicegym.agents.loading import load_opponents, name_of
from dicegym.arena.exploitability import grade_exploitability
from dicegym.arena.intervals import mean_interval, rate_interval
from dicegym.arena.match import play_match
from dicegym.arena.regret import grade_regret
from dicegym.common.errors import InputError
from dicegym.solvers.solve import solve
from .task import EVALUATION_SEED, Task

_SLOTS = 250


class Evaluator:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._settings = task.config.evaluation
        self._seed = EVALUATION_SEED + self._settings.dice
        solver = task.env_config.game.spec.solver if task.env_config else None
        solved = solver is not None and solver.num_players == task.num_players
        if self._settings.exploitability and not (solved and task.num_players > 1):
            raise InputError("evaluation.exploitability needs a solved two-player game, unwrapped")
        seats = task.num_players - 1
        self._opponents = load_opponents(self._settings.opponent, task.game, seats)
        self._solution = None
        if task.game and solved and not seats and self._settings.regret:
            self._solution = solve(task.game.spec.id, progress=True, **task.game.rules)
        if task.env_config is None:
            self._venv = task.make_venv(min(self._settings.games, _SLOTS), self._opponents)

    def __call__(self, agent: Any) -> dict[str, Any]:
        """`mean_score`, and `win_rate` and `win_share` or else `regret`, each with its `_ci`."""
        env_config, games = self._task.env_config, self._settings.games
        players = [agent, *self._opponents]
        if env_config is None:
            figures = self._through_wrappers(agent)
        elif self._solution:
            figures = vars(
                grade_regret(env_config, self._solution, agent, "", games, self._seed, False)
            )
        else:
            result = play_match(env_config, players, [""] * len(players), games, self._seed)
            figures = vars(result.agents[0])
        wanted = ("win_rate", "win_share") if self._opponents else ("regret",)
        return {k: v for k, v in figures.items() if k.startswith((*wanted, "mean_score"))}

    def ground_truth(self, agent: Any, finished: bool) -> dict[str, float]:
        """The optimum where it is known, and the final agent's exploitability if it is wanted."""
        env_config = self._task.env_config
        if env_config and finished and self._settings.exploitability:
            graded = grade_exploitability(env_config, agent, name_of(agent), False)
            return {"exploitability": graded.exploitability}
        return {"optimum": self._solution.value} if self._solution else {}

    def _through_wrappers(self, agent: Any) -> dict[str, Any]:
        """Every slot plays the same number of games, so that short ones are not favoured."""
        venv = self._venv
        venv.seed(self._seed)
        if callable(getattr(agent, "seed", None)):
            agent.seed(self._seed % 2**32)
        left = np.full(venv.num_envs, -(-self._settings.games // venv.num_envs))
        observations: Any = venv.reset()
        ends, dones = [], np.ones(venv.num_envs, bool)
        while left.any():
            if hasattr(agent, "reset"):
                agent.reset(dones)
            observations, _, dones, infos = venv.step(agent.act(observations, venv.action_masks()))
            counted = np.flatnonzero(dones & (left > 0))
            left[counted] -= 1
            ends += [infos[i] for i in counted]
        tie = 1 / self._task.num_players
        shares = np.array([tie if e["TimeLimit.truncated"] else e["win_share"] for e in ends])
        scores = np.array([end["score"] for end in ends], float)
        possible = self._task.game.score_range() if self._task.game else (-1e300, 1e300)
        return {
            "win_rate": float((shares == 1).mean()),
            "win_rate_ci": rate_interval((shares == 1).astype(float)),
            "win_share": float(shares.mean()),
            "win_share_ci": rate_interval(shares),
            "mean_score": float(scores.mean()),
            "mean_score_ci": mean_interval(scores, possible),
        }
