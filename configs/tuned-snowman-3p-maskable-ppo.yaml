# maskable-ppo, tuned on three-player Snowman.
game: snowman
rules: {num_players: 3, reward: margin}
opponents: heuristic
algorithm: maskable-ppo
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 0.95
  learning_rate: 0.0036
  gae_lambda: 0.812
  ent_coef: 0.0249
  n_steps: 4
  n_epochs: 2
  batch_size: 1024
