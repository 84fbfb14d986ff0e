# maskable-ppo, tuned on one round of Snowman.
game: snowman
rules: {points_to_win: 1, reward: margin}
opponents: heuristic
algorithm: maskable-ppo
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 0.95
  learning_rate: 0.00713
  gae_lambda: 0.512
  ent_coef: 0.0195
  n_steps: 4
  n_epochs: 2
  batch_size: 1024
