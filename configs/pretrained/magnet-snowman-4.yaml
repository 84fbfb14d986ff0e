# The shipped magnet agent for four-player Snowman.
game: snowman
algorithm: ema-magnet
rules: {num_players: 4}
opponents: self
shaping: 1
steps: 60_000_000
num_envs: 2048
network: {widths: [96, 96]}
hyperparameters:
  n_steps: 8
  n_epochs: 1
  batch_size: 8192
  gamma: 0.995
  gae_lambda: 0.5
  vf_coef: 4
  kl_coef: 0.1
  magnet_rate: 0.12
  barrier_coef: 0.02
  ent_coef: 0.008
  final_ent_share: 0.1
evaluation: {games: 1200}
