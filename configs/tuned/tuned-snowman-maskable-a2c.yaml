# maskable-a2c, tuned on one round of Snowman.
game: snowman
rules: {points_to_win: 1, reward: margin}
opponents: heuristic
algorithm: maskable-a2c
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 1.0
  learning_rate: 0.00344
  gae_lambda: 0.509
  ent_coef: 0.0261
  n_steps: 2
  normalize_advantage: true
