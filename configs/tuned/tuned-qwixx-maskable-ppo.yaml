# maskable-ppo, tuned on solitaire Qwixx.
game: qwixx
rules: {num_players: 1}
algorithm: maskable-ppo
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 1.0
  learning_rate: 0.00468
  gae_lambda: 0.823
  ent_coef: 0.123
  n_steps: 8
  n_epochs: 4
  batch_size: 1024
