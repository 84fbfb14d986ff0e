# The shipped ppo agent for four-player Qwixx.
game: qwixx
rules: {num_players: 4, reward: margin}
opponents: heuristic
steps: 4_000_000
num_envs: 1024
hyperparameters: {learning_rate: 3e-3, n_steps: 16, gae_lambda: 0.8, ent_coef: 0.01}
evaluation: {games: 6000, times: 5}
matmul_precision: medium
