"""An evaluation notices wrappers that make its env another game."""

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

import dicegym

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*does not pass on reset's options", "ignore:.*writes no agent file", "ignore:.*cut off"
)


class PlaysTheOpening(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        self.env.reset(seed=seed, options=options)
        seen, *_, infos = self.env.step(dict.fromkeys(self.env.agents, 44))
        return seen, infos


class AlwaysTheSameDice(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        return self.env.reset(seed=7)


class AlwaysPasses(BaseParallelWrapper):
    def step(self, actions):
        return self.env.step(dict.fromkeys(actions, 44))


class RepeatsActions(BaseParallelWrapper):
    def step(self, actions):
        result = self.env.step(actions)
        return self.env.step(dict.fromkeys(actions, 44)) if self.env.agents else result


class ForbidsRed(BaseParallelWrapper):
    def step(self, actions):
        seen, *rest, infos = self.env.step(actions)
        for each in (*seen.values(), *infos.values()):
            each["action_mask"] = each["action_mask"] * (np.arange(45) >= 11).astype(np.int8)
        return seen, *rest, infos


@pytest.mark.parametrize(
    ("wrapper", "changes_the_game"),
    [
        ("wrappers_for_tests:Handicap", True),
        ("wrappers_for_tests:OneStep", True),
        (f"{__name__}:PlaysTheOpening", True),
        (f"{__name__}:AlwaysTheSameDice", True),
        (f"{__name__}:AlwaysPasses", True),
        (f"{__name__}:RepeatsActions", True),
        (f"{__name__}:ForbidsRed", True),
        ("pettingzoo.utils:parallel_to_aec", False),
        ("wrappers_for_tests:Reversed", False),
        ("wrappers_for_tests:DropsOptions", False),
    ],
)
def test_only_another_start_end_or_opponent_is_another_game(
    own, tmp_path, wrapper, changes_the_game
):
    config = own(lambda task, seed, steps, report: report("random", steps))
    result = dicegym.train.run(config | {"wrappers": [wrapper]}, tmp_path)
    assert ("changed by" in result["labels"]["task"]) == changes_the_game
