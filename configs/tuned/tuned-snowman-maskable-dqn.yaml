# maskable-dqn, tuned on one round of Snowman.
game: snowman
rules: {points_to_win: 1, reward: margin}
opponents: heuristic
algorithm: maskable-dqn
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 0.98
  learning_rate: 0.00194
  gradient_steps: 4
  target_update_interval: 1000
  exploration_fraction: 0.3
  buffer_size: 200_000
  learning_starts: 10_000
  batch_size: 512
  train_freq: 1
