# maskable-ppo, tuned on three-player Snowman: the runner-up, since the winner can fail to ever score.
game: snowman
rules: {num_players: 3, reward: margin}
opponents: heuristic
algorithm: maskable-ppo
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 1.0
  learning_rate: 0.00151
  gae_lambda: 0.592
  ent_coef: 0.0447
  n_steps: 8
  n_epochs: 4
  batch_size: 1024
