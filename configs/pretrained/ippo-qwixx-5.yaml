# The shipped ippo agent for five-player Qwixx.
game: qwixx
algorithm: ippo
rules: {num_players: 5}
opponents: self
self_play: {past_share: 0}
shaping: 1
steps: 40_000_000
num_envs: 2048
network: {widths: [32, 64]}
hyperparameters: {batch_size: 8192, ent_coef: 0.03, n_steps: 32, n_epochs: 1}
evaluation: {games: 2000}
