# Two-player Snowman with MaskablePPO against the heuristic.
game: snowman
rules: {reward: margin} # A beginner wins too rarely to learn from wins alone.
opponents: heuristic
steps: 2_500_000
hyperparameters: {learning_rate: 3e-3, gamma: 0.98, ent_coef: 0.005, n_steps: 32, gae_lambda: 0.8}
evaluation: {games: 2000}
