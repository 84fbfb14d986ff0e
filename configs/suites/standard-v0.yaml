# Five tasks and four algorithms, in up to two hours on two cores. Its results are published.
# It never changes: other tasks, budgets or settings make a new version.
format: 1
seeds: 5
common:
  steps: 1_000_000
  evaluation: {games: 3000, times: 5}
tasks:
  qwixx-solitaire:
    game: qwixx
    rules: {num_players: 1}
  qwixx-self-play:
    game: qwixx
    rules: {reward: margin}
    opponents: self
    evaluation: {opponent: genetic}
  qwixx-4p:
    game: qwixx
    rules: {num_players: 4, reward: margin}
    opponents: heuristic
  snowman-3p:
    game: snowman
    rules: {num_players: 3, reward: margin}
    opponents: heuristic
  snowman-self-play:
    game: snowman
    rules: {distance: 2, points_to_win: 1, reward: win}
    opponents: self
    evaluation: {exploitability: true}
algorithms: # With the settings of the tuned-* presets.
  maskable-ppo:
    algorithm: maskable-ppo
    network: &mlp {architecture: mlp, widths: [128, 128]}
    num_envs: 512
    per_game:
      qwixx:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.00468
          gae_lambda: 0.823
          ent_coef: 0.123
          n_steps: 8
          n_epochs: 4
          batch_size: 1024
      snowman:
        hyperparameters:
          gamma: 0.95
          learning_rate: 0.00713
          gae_lambda: 0.512
          ent_coef: 0.0195
          n_steps: 4
          n_epochs: 2
          batch_size: 1024
    per_task:
      snowman-3p:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.00151
          gae_lambda: 0.592
          ent_coef: 0.0447
          n_steps: 8
          n_epochs: 4
          batch_size: 1024
  maskable-a2c:
    algorithm: maskable-a2c
    network: *mlp
    num_envs: 512
    per_game:
      qwixx:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.0063
          gae_lambda: 0.77
          ent_coef: 0.0877
          n_steps: 2
          normalize_advantage: true
      snowman:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.00344
          gae_lambda: 0.509
          ent_coef: 0.0261
          n_steps: 2
          normalize_advantage: true
    per_task:
      snowman-3p:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.00429
          gae_lambda: 0.68
          ent_coef: 0.0442
          n_steps: 2
          normalize_advantage: true
  maskable-dqn:
    algorithm: maskable-dqn
    network: *mlp
    num_envs: 512
    per_game:
      qwixx:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.00148
          gradient_steps: 4
          target_update_interval: 1000
          exploration_fraction: 0.76
          buffer_size: 200_000
          learning_starts: 10_000
          batch_size: 512
          train_freq: 1
      snowman:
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
    per_task:
      snowman-3p:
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
  ppo:
    algorithm: ppo
    network: *mlp
    num_envs: 512
    per_game:
      qwixx:
        hyperparameters:
          gamma: 1.0
          learning_rate: 0.00542
          gae_lambda: 0.733
          ent_coef: 0.0506
          n_steps: 8
          n_epochs: 4
          batch_size: 1024
      snowman:
        hyperparameters:
          gamma: 0.98
          learning_rate: 0.00298
          gae_lambda: 0.712
          ent_coef: 0.0587
          n_steps: 16
          n_epochs: 1
          batch_size: 1024
    per_task:
      snowman-3p:
        hyperparameters:
          gamma: 0.98
          learning_rate: 0.00298
          gae_lambda: 0.712
          ent_coef: 0.0587
          n_steps: 16
          n_epochs: 1
          batch_size: 1024
