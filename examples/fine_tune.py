"""The shipped `ppo`, which knows only the classic sheet, is fine-tuned on a Mixx sheet."""

import dicegym

rules = {"num_players": 1, "sheet": "mixx-b"}
config = {
    "game": "qwixx",
    "rules": rules,
    "init_from": "ppo",
    "steps": 400_000,
    "hyperparameters": {"learning_rate": 1e-3, "gae_lambda": 0.7, "ent_coef": 0.03},
    # What it forgets shows in metrics.csv, as classic/mean_score.
    "evaluation": {
        "times": 3,
        "regret": False,
        "extra": {"classic": {"rules": {"sheet": "classic"}}},
    },
}
tuned = dicegym.train.run(config, "runs/fine-tuned")["out"]

for name, agent in {"before": "ppo", "after": tuned}.items():
    result = dicegym.match("qwixx", [agent], games=5000, transfer=True, **rules).agents[0]
    low, high = result.mean_score_ci
    print(f"{name}: {result.mean_score:.1f} [{low:.1f}, {high:.1f}]")
