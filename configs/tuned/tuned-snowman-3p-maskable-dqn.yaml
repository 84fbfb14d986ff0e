# maskable-dqn, tuned on three-player Snowman.
game: snowman
rules: {num_players: 3, reward: margin}
opponents: heuristic
algorithm: maskable-dqn
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 0.98
  learning_rate: 0.00151
  gradient_steps: 4
  target_update_interval: 1000
  exploration_fraction: 0.103
  buffer_size: 200_000
  learning_starts: 10_000
  batch_size: 512
  train_freq: 1
