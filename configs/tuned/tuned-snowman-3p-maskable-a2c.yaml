# maskable-a2c, tuned on three-player Snowman.
game: snowman
rules: {num_players: 3, reward: margin}
opponents: heuristic
algorithm: maskable-a2c
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 1.0
  learning_rate: 0.00429
  gae_lambda: 0.68
  ent_coef: 0.0442
  n_steps: 2
  normalize_advantage: true
