# Solitaire Qwixx with MaskablePPO.
game: qwixx
rules: {num_players: 1}
steps: 3_000_000
hyperparameters: {learning_rate: 4e-3, n_steps: 16, gae_lambda: 0.7, ent_coef: 0.03}
evaluation: {games: 2000}
