# Two-player Qwixx by self-play with one learning seat.
game: qwixx
opponents: self
shaping: 0
steps: 3_000_000
hyperparameters: {learning_rate: 3e-3, n_steps: 16, gae_lambda: 0.7, ent_coef: 0.02}
evaluation: {opponent: genetic, games: 4000}
