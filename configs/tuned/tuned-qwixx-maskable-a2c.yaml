# maskable-a2c, tuned on solitaire Qwixx.
game: qwixx
rules: {num_players: 1}
algorithm: maskable-a2c
network: {architecture: mlp, widths: [128, 128]}
steps: 500_000
evaluation: {games: 2000, times: 5}
hyperparameters:
  gamma: 1.0
  learning_rate: 0.0063
  gae_lambda: 0.77
  ent_coef: 0.0877
  n_steps: 2
  normalize_advantage: true
