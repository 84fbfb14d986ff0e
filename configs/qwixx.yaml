# Two-player Qwixx by self-play, in one to three minutes.
game: qwixx
algorithm: ippo
opponents: self
self_play: {past_share: 0}
shaping: 0
steps: 9_000_000
num_envs: 1024
hyperparameters: {n_steps: 32, n_epochs: 1}
evaluation: {opponent: genetic, games: 4000}
