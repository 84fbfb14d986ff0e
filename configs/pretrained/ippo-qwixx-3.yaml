# The shipped ippo agent for three-player Qwixx.
game: qwixx
algorithm: ippo
rules: {num_players: 3}
opponents: self
self_play: {past_share: 0}
shaping: 1
steps: 80_000_000
num_envs: 2048
network: {widths: [32, 96]}
hyperparameters: {batch_size: 8192, ent_coef: 0.03, n_steps: 32, n_epochs: 1}
evaluation: {games: 3000}
