# The shipped magnet agent for two-player Snowman.
game: snowman
algorithm: ema-magnet
opponents: self
shaping: 1
start_states: scattered
steps: 160_000_000
num_envs: 4096
network: {widths: [96, 96]}
hyperparameters:
  n_steps: 8
  n_epochs: 1
  batch_size: 16384
  gamma: 0.998
  gae_lambda: 0.5
  vf_coef: 4
  kl_coef: 0.25
  magnet_rate: 0.06
  barrier_coef: 0.03
  ent_coef: 0.012
  final_ent_share: 0.3
evaluation: {games: 2000}
