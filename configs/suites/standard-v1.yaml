# Six tasks and five algorithms. Runs of it are published.
# It never changes: other tasks, budgets or settings make a new version.
format: 1
seeds: 10
common:
  steps: 2_000_000
  evaluation: {games: 4000, times: 10, dice: 1}
tasks:
  qwixx-solitaire:
    game: qwixx
    rules: {num_players: 1}
  qwixx-held-out:
    game: qwixx
    rules: {num_players: 1, observe_rules: true}
    rule_variations: # random_sheet(100) to random_sheet(107).
      - {sheet: [R6 R12 R8 R3 R10 R9 R11 R2 R5 R4 R7, Y4 Y12 Y11 Y5 Y3 Y6 Y7 Y10 Y8 Y9 Y2, G6 G2 G10 G3 G8 G7 G4 G5 G9 G12 G11, B9 B11 B4 B8 B2 B12 B3 B6 B10 B7 B5]}
      - {sheet: [R12 R4 R11 R7 R10 R5 R9 R8 R3 R2 R6, Y11 Y5 Y12 Y7 Y8 Y10 Y2 Y3 Y4 Y9 Y6, G11 G7 G8 G10 G3 G12 G5 G4 G9 G2 G6, B6 B5 B9 B4 B3 B2 B10 B12 B8 B7 B11]}
      - {sheet: [R9 R2 R4 R8 R6 R11 R5 R12 R7 R10 R3, Y6 Y7 Y3 Y10 Y2 Y8 Y12 Y4 Y5 Y11 Y9, G5 G6 G11 G10 G4 G8 G7 G3 G12 G9 G2, B6 B11 B8 B12 B2 B10 B7 B9 B3 B5 B4]}
      - {sheet: [R6 R4 R9 R12 R11 R5 R10 R8 R3 R7 R2, Y8 Y9 Y4 Y11 Y10 Y3 Y7 Y12 Y5 Y6 Y2, G10 G6 G2 G8 G9 G12 G11 G4 G7 G3 G5, B10 B12 B4 B11 B2 B9 B7 B3 B8 B5 B6]}
      - {sheet: [R11 R8 R10 R4 R3 R12 R6 R9 R2 R7 R5, Y11 Y2 Y4 Y12 Y6 Y8 Y9 Y3 Y7 Y5 Y10, G11 G6 G2 G5 G12 G10 G8 G7 G9 G4 G3, B2 B9 B4 B12 B11 B6 B5 B7 B10 B3 B8]}
      - {sheet: [R6 R8 R9 R11 R10 R7 R5 R3 R4 R2 R12, Y9 Y11 Y6 Y7 Y5 Y4 Y12 Y10 Y3 Y8 Y2, G7 G4 G8 G5 G3 G6 G10 G12 G9 G2 G11, B7 B11 B2 B10 B8 B9 B4 B6 B12 B5 B3]}
      - {sheet: [R7 R12 R5 R3 R9 R8 R6 R10 R2 R4 R11, Y4 Y11 Y9 Y12 Y2 Y5 Y3 Y8 Y7 Y10 Y6, G12 G11 G4 G9 G8 G3 G6 G2 G5 G7 G10, B7 B2 B10 B4 B9 B5 B11 B12 B6 B8 B3]}
      - {sheet: [R12 R4 R10 R3 R11 R7 R5 R6 R9 R2 R8, Y5 Y8 Y4 Y6 Y9 Y11 Y3 Y10 Y7 Y2 Y12, G5 G3 G8 G12 G6 G7 G11 G2 G4 G9 G10, B10 B8 B5 B7 B11 B12 B6 B3 B9 B2 B4]}
    evaluation:
      times: 5
      rule_variations: # random_sheet(200) to random_sheet(203).
        - {sheet: [R12 R10 R4 R3 R2 R6 R11 R7 R5 R8 R9, Y6 Y8 Y5 Y11 Y9 Y7 Y12 Y4 Y3 Y10 Y2, G12 G6 G5 G8 G4 G3 G2 G10 G7 G9 G11, B4 B10 B6 B5 B12 B3 B7 B9 B11 B8 B2]}
        - {sheet: [R6 R9 R3 R11 R4 R5 R7 R2 R8 R10 R12, Y6 Y12 Y8 Y3 Y4 Y2 Y7 Y10 Y9 Y11 Y5, G8 G11 G12 G6 G4 G3 G9 G7 G10 G2 G5, B11 B7 B12 B9 B2 B10 B8 B6 B5 B4 B3]}
        - {sheet: [R8 R4 R9 R10 R12 R3 R6 R5 R11 R2 R7, Y12 Y8 Y2 Y3 Y6 Y10 Y7 Y5 Y11 Y4 Y9, G6 G8 G3 G10 G5 G7 G2 G11 G4 G12 G9, B10 B11 B3 B7 B6 B4 B12 B5 B8 B9 B2]}
        - {sheet: [R2 R5 R6 R3 R9 R10 R11 R12 R4 R7 R8, Y3 Y8 Y10 Y9 Y12 Y11 Y6 Y7 Y5 Y2 Y4, G6 G5 G3 G10 G2 G7 G12 G4 G11 G9 G8, B6 B10 B2 B4 B7 B11 B9 B5 B8 B12 B3]}
  qwixx-self-play:
    game: qwixx
    rules: {reward: win}
    opponents: self
    evaluation: {opponent: genetic}
  qwixx-4p:
    game: qwixx
    rules: {num_players: 4, reward: win}
    opponents: self
    evaluation: {opponent: heuristic}
  snowman-3p:
    game: snowman
    rules: {num_players: 3, reward: win}
    shaping: 1
    opponents: heuristic
  snowman-self-play:
    game: snowman
    rules: {distance: 2, points_to_win: 1, reward: win}
    shaping: 1
    opponents: self
    evaluation: {times: 5, exploitability: every}
algorithms:
  ippo:
    algorithm: ippo
    network: &mlp {architecture: mlp, widths: [128, 128]}
    num_envs: 512
    self_play: {past_share: 0}
    hyperparameters: {batch_size: 1024}
    per_task:
      snowman-self-play:
        hyperparameters: {gamma: 0.98, learning_rate: 0.00555, gae_lambda: 0.437, ent_coef: 0.0119, n_steps: 8, n_epochs: 4, final_ent_share: 0.126}
      qwixx-solitaire: &ippo-solitaire
        hyperparameters: {gamma: 1, learning_rate: 0.00746, gae_lambda: 0.656, ent_coef: 0.0482, n_steps: 16, n_epochs: 4, final_ent_share: 0.162}
      qwixx-held-out: *ippo-solitaire
      qwixx-self-play: &ippo-self-play
        hyperparameters: {gamma: 1, learning_rate: 0.00746, gae_lambda: 0.656, ent_coef: 0.0482, n_steps: 16, n_epochs: 4, final_ent_share: 0.162}
      qwixx-4p: *ippo-self-play
      snowman-3p:
        hyperparameters: {gamma: 0.995, learning_rate: 0.00902, gae_lambda: 0.809, ent_coef: 0.00961, n_steps: 4, n_epochs: 4, final_ent_share: 0.0791}
  mmd:
    algorithm: mmd
    network: *mlp
    num_envs: 512
    hyperparameters: {batch_size: 1024}
    per_task:
      snowman-self-play:
        hyperparameters: {gamma: 0.98, learning_rate: 0.0136, gae_lambda: 0.681, ent_coef: 0.0134, n_steps: 8, n_epochs: 2, final_ent_share: 0.328, kl_coef: 0.0193}
      qwixx-solitaire: &mmd-solitaire
        hyperparameters: {gamma: 1, learning_rate: 0.00919, gae_lambda: 0.526, ent_coef: 0.114, n_steps: 16, n_epochs: 4, final_ent_share: 0.132, kl_coef: 0.0371}
      qwixx-held-out: *mmd-solitaire
      qwixx-self-play: &mmd-self-play
        hyperparameters: {gamma: 1, learning_rate: 0.00511, gae_lambda: 0.432, ent_coef: 0.0928, n_steps: 16, n_epochs: 4, final_ent_share: 0.268, kl_coef: 0.125}
      qwixx-4p: *mmd-self-play
      snowman-3p:
        hyperparameters: {gamma: 1, learning_rate: 0.0138, gae_lambda: 0.597, ent_coef: 0.0599, n_steps: 16, n_epochs: 1, final_ent_share: 0.122, kl_coef: 0.138}
  maskable-ppo:
    algorithm: maskable-ppo
    network: *mlp
    num_envs: 512
    hyperparameters: {batch_size: 1024}
    per_task:
      qwixx-solitaire: &ppo-solitaire
        hyperparameters: {gamma: 1, learning_rate: 0.00829, gae_lambda: 0.771, ent_coef: 0.0854, n_steps: 4, n_epochs: 4}
      qwixx-held-out: *ppo-solitaire
      qwixx-self-play: &ppo-self-play
        hyperparameters: {gamma: 1, learning_rate: 0.00454, gae_lambda: 0.595, ent_coef: 0.159, n_steps: 16, n_epochs: 4}
      qwixx-4p: *ppo-self-play
      snowman-self-play:
        hyperparameters: {gamma: 0.995, learning_rate: 0.00672, gae_lambda: 0.466, ent_coef: 0.00674, n_steps: 8, n_epochs: 4}
      snowman-3p:
        hyperparameters: {gamma: 0.995, learning_rate: 0.01, gae_lambda: 0.558, ent_coef: 0.00628, n_steps: 8, n_epochs: 4}
  maskable-a2c:
    algorithm: maskable-a2c
    network: *mlp
    num_envs: 512
    hyperparameters: {normalize_advantage: true}
    per_task:
      qwixx-solitaire: &a2c-solitaire
        hyperparameters: {gamma: 1, learning_rate: 0.00457, gae_lambda: 0.732, ent_coef: 0.238, n_steps: 2}
      qwixx-held-out: *a2c-solitaire
      snowman-3p:
        hyperparameters: {gamma: 0.995, learning_rate: 0.00303, gae_lambda: 0.695, ent_coef: 0.0151, n_steps: 2}
      qwixx-self-play: &a2c-self-play
        hyperparameters: {gamma: 1, learning_rate: 0.0134, gae_lambda: 0.752, ent_coef: 0.122, n_steps: 2}
      qwixx-4p: *a2c-self-play
      snowman-self-play:
        hyperparameters: {gamma: 1, learning_rate: 0.00397, gae_lambda: 0.486, ent_coef: 0.0426, n_steps: 8}
  maskable-dqn:
    algorithm: maskable-dqn
    network: *mlp
    num_envs: 512
    hyperparameters: {batch_size: 512, buffer_size: 200_000, learning_starts: 10_000, train_freq: 1}
    per_task:
      qwixx-solitaire: &dqn-solitaire
        hyperparameters: {gamma: 1, learning_rate: 0.00241, gradient_steps: 4, target_update_interval: 512, exploration_fraction: 0.266}
      qwixx-held-out: *dqn-solitaire
      qwixx-self-play: &dqn-self-play
        hyperparameters: {gamma: 1, learning_rate: 0.00299, gradient_steps: 4, target_update_interval: 512, exploration_fraction: 0.15}
      qwixx-4p: *dqn-self-play
      snowman-3p:
        hyperparameters: {gamma: 0.995, learning_rate: 0.00315, gradient_steps: 2, target_update_interval: 8000, exploration_fraction: 0.426}
      snowman-self-play:
        hyperparameters: {gamma: 0.95, learning_rate: 0.00379, gradient_steps: 4, target_update_interval: 512, exploration_fraction: 0.167}
