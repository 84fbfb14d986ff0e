# The shipped ippo agent for two-player Qwixx.
game: qwixx
algorithm: ippo
opponents: self
self_play: {past_share: 0}
shaping: 1
steps: 60_000_000
num_envs: 2048
network: {widths: [32, 96]}
hyperparameters: {batch_size: 8192, ent_coef: 0.03}
evaluation: {games: 4000}
