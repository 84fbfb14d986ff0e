"""From training to a report on PettingZoo's Connect Four. Extras: train, report and render."""

import dicegym

GAME = "pettingzoo.classic.connect_four_v3:env"
suite = {
    "seeds": 2,
    "common": {"steps": 8192, "num_envs": 32, "evaluation": {"games": 200, "times": 2}},
    "tasks": {
        "connect-four": {
            "game": GAME,
            "opponents": {"self": 1, "random": 3},
            "self_play": {"refresh_every": 2048, "snapshot_every": 2048},
            "evaluation": {"opponent": "random"},
        }
    },
    "algorithms": {
        "maskable-ppo": {
            "hyperparameters": {"batch_size": 128},
            "sweep": {"hyperparameters.learning_rate": [3e-4, 3e-3]},
        }
    },
}
runs = dicegym.benchmark(suite, "runs/connect-four")
report = dicegym.report(runs.out)
for row in report.rows:
    print("{algorithm}: {mean:.1%} [{low:.1%}, {high:.1%}]".format_map(row))
print(f"The plots and tables are in {report.out}")

folder = runs.rows[-1]["folder"]
trained, _ = dicegym.match(GAME, {"trained": folder, "random": "random"}, games=400).agents
print(f"Won {trained.win_rate:.0%} against random")
