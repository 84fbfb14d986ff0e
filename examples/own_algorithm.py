"""An algorithm without SB3: the cross-entropy method, on a policy of three numbers for Qwixx.

From this folder: dicegym train qwixx-solo --set algorithm=own_algorithm:train --set steps=200000
"""

import numpy as np

import dicegym

POPULATION, GAMES_EACH, ELITE = 32, 16, 6


class Thresholds:
    """Crosses the cell that skips the fewest, unless that is more than its limit for the phase."""

    def __init__(self, limits, layout):
        self.limits, self.layout = np.atleast_2d(limits), layout

    def act(self, observations, masks):
        used, color, marked = (
            observations[:, self.layout[name]] for name in ("used", "color_phase", "active_marked")
        )
        skips = np.tile(np.arange(11), 4) - 11 * used.repeat(11, axis=1)
        white_limit, color_limit, free_pass_limit = self.limits.T[:, :, None]
        limit = np.where(color, np.where(marked, free_pass_limit, color_limit), white_limit)
        return np.where(masks, np.hstack([skips, limit]), np.inf).argmin(1)


def train(task, seed, steps, report):
    rng, mean, spread = np.random.default_rng(seed), np.full(3, 4.0), np.full(3, 2.0)
    batch = dicegym.make_batch("qwixx", POPULATION * GAMES_EACH, autoreset=False, **task.rules)
    step, taken = batch.reset(seed=task.dice_seed), 0
    while taken < steps:
        trials = rng.normal(mean, spread, (POPULATION, 3))
        agent = Thresholds(trials.repeat(GAMES_EACH, axis=0), batch.observation_layout)
        while not step.terminated.all():
            taken += int((step.masks[:, 0].sum(1) > 1).sum())  # A step is one decision.
            step = batch.step(agent.act(step.observations[:, 0], step.masks[:, 0])[:, None])
        best = trials[step.scores.reshape(POPULATION, -1).mean(1).argsort()[-ELITE:]]
        mean, spread = best.mean(0), best.std(0) + 0.2
        report(Thresholds(mean, batch.observation_layout), taken)
        step = batch.reset()
