# ppo, tuned on three-player Snowman.
game: snowman
rules: {num_players: 3, reward: margin}
opponents: heuristic
algorithm: ppo
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 0.98
  learning_rate: 0.00298
  gae_lambda: 0.712
  ent_coef: 0.0587
  n_steps: 16
  n_epochs: 1
  batch_size: 1024
