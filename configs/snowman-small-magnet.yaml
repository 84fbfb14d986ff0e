# One short round of Snowman, played very close to its equilibrium, in about eight minutes of one core.
game: snowman
algorithm: ema-magnet
rules: {distance: 2, points_to_win: 1}
shaping: 1
start_states: scattered
steps: 100_000_000
num_envs: 2048
network: {widths: [96, 96]}
hyperparameters:
  n_steps: 8
  n_epochs: 1
  batch_size: 8192
  gamma: 0.999
  gae_lambda: 0.4
  vf_coef: 2
  kl_coef: 0.35
  magnet_rate: 0.06
  barrier_coef: 0.04
  ent_coef: 0.015
  final_ent_share: 0.2
evaluation: {games: 1000, times: 4, exploitability: true}
