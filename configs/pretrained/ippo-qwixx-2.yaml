# The shipped ippo agent for two-player Qwixx.
game: qwixx
algorithm: ippo
opponents: self
self_play: {past_share: 0}
shaping: 1
steps: 70_000_000
num_envs: 2048
network: {widths: [48, 128]}
hyperparameters: {batch_size: 8192, learning_rate: 6e-3, gae_lambda: 0.7, ent_coef: 0.02, n_steps: 32, n_epochs: 1}
evaluation: {games: 4000}
