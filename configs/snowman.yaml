# Two-player Snowman by self-play, in one to three minutes.
game: snowman
algorithm: ippo
opponents: self
self_play: {past_share: 0}
shaping: 1 # Beginners never win, so without it there is nothing to learn from.
steps: 7_000_000
num_envs: 1024
hyperparameters: {n_steps: 32, n_epochs: 1}
evaluation: {games: 2000}
