"""Draws the plots of the page on perfect play from games that the perfect agents play."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import dicegym

PICTURES = Path(__file__).parent / "pictures"
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})


def decisions(game, agents, games):
    """Seat 0's observations, masks and actions, and how to cut fields out of the observations."""
    with tempfile.TemporaryDirectory() as folder:
        dicegym.match(game, agents, games, record=Path(folder, "games.jsonl"))
        played = list(dicegym.read_record(Path(folder, "games.jsonl")))
    seen, masks, actions = (
        np.concatenate([getattr(one, name)[:, 0] for one in played])
        for name in ("observations", "masks", "actions")
    )
    layout = dicegym.make_batch(game, 1, num_players=len(agents)).observation_layout
    return {name: seen[:, place] for name, place in layout.items()}, masks, actions


def qwixx():
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.9), layout="constrained")
    for agent, style in (("heuristic", "--"), ("optimal", "-")):
        scores = dicegym.match("qwixx", [agent], 200_000).scores[:, 0]
        shares, edges = np.histogram(scores, np.arange(0, 231, 5))
        label = f"{agent}, mean {scores.mean():.1f}"
        left.stairs(100 * shares / len(scores), edges, linestyle=style, label=label, linewidth=1.5)
    left.set(xlabel="final score", ylabel="% of games", title="Scores in solitaire", ylim=(0, 12))
    left.legend(frameon=False, loc="upper right")
    fields, masks, actions = decisions("qwixx", ["optimal"], 10_000)
    skips = (
        np.where(fields["legal"] > 0, 4 * fields["skips"], 99)
        .reshape(-1, 4, 3)[:, :, 1:]
        .min((1, 2))
    )
    asked = (fields["color_phase"][:, 0] == 1) & (masks.sum(1) > 1)
    for marked, label, marker in ((0, "passing costs a penalty", "o"), (1, "passing is free", "s")):
        cases = asked & (fields["active_marked"][:, 0] == marked)
        crossed = [100 * np.mean(actions[cases & (skips == n)] != 44) for n in range(7)]
        right.plot(crossed, marker=marker, label=label)
    right.set(xlabel="fewest cells that a color cross skips", ylabel="% of times it crosses")
    right.set_title("When optimal crosses")
    right.legend(frameon=False)
    figure.savefig(PICTURES / "perfect-qwixx.png", dpi=110)


def snowman():
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.9), sharey=True, layout="constrained")
    fields, _, actions = decisions("snowman", ["equilibrium"] * 2, 10_000)
    to_go = np.rint(6 - 6 * fields["progress"][:, 0])
    pushes, rival_is_whole = (actions >= 34) & (actions <= 36), fields["height"][:, 5] == 1
    for plot, whole, title in zip(
        axes, (False, True), ("is still building", "has a snowman"), strict=True
    ):
        below = np.zeros(6)
        for speed, hatch in ((1, ""), (2, "//"), (3, "xx")):
            cases = [pushes & (rival_is_whole == whole) & (to_go == n) for n in range(1, 7)]
            shares = [100 * np.mean(actions[case] == 33 + speed) for case in cases]
            plot.bar(
                range(1, 7),
                shares,
                bottom=below,
                hatch=hatch,
                edgecolor="white",
                label=f"push {speed}",
            )
            below += shares
        plot.set(xlabel="distance to the Pole", title=f"The rival {title}")
    axes[0].set_ylabel("% of equilibrium's pushes")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PICTURES / "perfect-snowman.png", dpi=110)


qwixx()
snowman()
