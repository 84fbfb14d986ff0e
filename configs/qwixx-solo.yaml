# Solitaire Qwixx, in one to three minutes.
game: qwixx
algorithm: ippo
rules: {num_players: 1}
steps: 8_000_000
num_envs: 1024
hyperparameters: {gae_lambda: 0.5, ent_coef: 0.07, n_steps: 32, n_epochs: 1}
evaluation: {games: 2000}
