# How close three algorithms get to Snowman's equilibrium. Runs of it are published.
# It never changes: other tasks, budgets or settings make a new version.
format: 3
seeds: 5
common:
  game: snowman
  opponents: self
  shaping: 1
  evaluation: {games: 4000, dice: 1, exploitability: every, tolerance: 0.0001}
tasks:
  snowman-small:
    rules: {distance: 2, points_to_win: 1, reward: win}
    steps: 20_000_000
    evaluation: {times: 5}
  snowman-full:
    rules: {reward: win}
    steps: 50_000_000
    evaluation: {times: 2, tolerance: 0.001}
algorithms:
  ippo:
    algorithm: ippo
    num_envs: 2048
    self_play: {past_share: 0}
    hyperparameters: &rollouts {n_steps: 8, n_epochs: 1, batch_size: 8192}
    per_task:
      snowman-small:
        network: &small {architecture: snowman-dice, widths: [64, 64]}
        hyperparameters: {gamma: 0.995, learning_rate: 0.0159, gae_lambda: 0.347, vf_coef: 3.78, final_ent_share: 0.0646, ent_coef: 0.0713}
      snowman-full:
        network: &full {architecture: snowman-dice, widths: [96, 96]}
        hyperparameters: {gamma: 0.995, learning_rate: 0.0159, gae_lambda: 0.347, vf_coef: 3.78, final_ent_share: 0.0646, ent_coef: 0.0713}
  mmd:
    algorithm: mmd
    num_envs: 2048
    hyperparameters: *rollouts
    per_task:
      snowman-small:
        network: *small
        hyperparameters: {gamma: 0.999, learning_rate: 0.0132, gae_lambda: 0.518, vf_coef: 2.41, final_ent_share: 0.159, ent_coef: 0.0248, kl_coef: 0.607}
      snowman-full:
        network: *full
        hyperparameters: {gamma: 0.999, learning_rate: 0.0132, gae_lambda: 0.518, vf_coef: 2.41, final_ent_share: 0.159, ent_coef: 0.0248, kl_coef: 0.607}
  ema-magnet:
    algorithm: ema-magnet
    num_envs: 2048
    hyperparameters: *rollouts
    per_task:
      snowman-small:
        network: *small
        hyperparameters: {gamma: 0.995, learning_rate: 0.0198, gae_lambda: 0.341, vf_coef: 1.54, final_ent_share: 0.0668, ent_coef: 0.0149, kl_coef: 0.0847, magnet_rate: 0.115, barrier_coef: 0.00878}
      snowman-full:
        network: *full
        hyperparameters: {gamma: 0.999, learning_rate: 0.0132, gae_lambda: 0.518, vf_coef: 2.41, final_ent_share: 0.159, ent_coef: 0.00966, kl_coef: 0.319, magnet_rate: 0.281, barrier_coef: 0.0121}
