# The shipped ppo agent for three-player Snowman.
game: snowman
rules: {num_players: 3, reward: margin}
opponents: heuristic
steps: 4_000_000
hyperparameters: {learning_rate: 3e-3, gamma: 0.98, ent_coef: 0.005, n_steps: 32, gae_lambda: 0.8}
evaluation: {games: 6000, times: 5}
matmul_precision: medium
