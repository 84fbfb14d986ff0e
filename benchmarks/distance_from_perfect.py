"""Draw the README's picture: how close the published runs get to perfect play.

The curves are the published runs of two suites, and the scripted bot is graded here. It writes
docs/pictures/distance.png.
"""

import tempfile
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

import dicegym

PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "distance.png"


def draw(axes: Axes, suite: str, task: str, measure: str, bot: float) -> None:
    """Draw one published task's curves, and a line at the scripted bot's value."""
    with tempfile.TemporaryDirectory() as folder:
        dicegym.report(suite, folder, tasks=[task]).plot(task, measure, ax=axes)
    axes.axhline(bot, color="0.35", linestyle=":", linewidth=1.2, label="scripted bot")
    axes.legend(fontsize=8, frameon=False, ncols=2, loc="best")
    axes.set_xlabel("training steps")


def main() -> None:
    pyplot.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(8.6, 3.2), layout="constrained")

    regret = dicegym.grade("qwixx", "heuristic").regret
    draw(left, "standard-v1", "qwixx-solitaire", "regret", regret)
    left.set(title="Solitaire Qwixx (10 seeds)", ylabel="regret, in points a game")

    grade = dicegym.grade("snowman", "heuristic", distance=2, points_to_win=1)
    draw(right, "equilibrium-v0", "snowman-small", "exploitability", grade.exploitability)
    right.set(title="Snowman Dice, one short round (5 seeds)", ylabel="exploitability")

    figure.savefig(PICTURE, dpi=130)


if __name__ == "__main__":
    main()
