# The shipped ppo agent for solitaire Qwixx.
game: qwixx
rules: {num_players: 1}
steps: 24_000_000
num_envs: 1024
network: {widths: [48, 128]}
hyperparameters: {learning_rate: 3e-3, n_steps: 16, batch_size: 2048, gae_lambda: 0.7, ent_coef: 0.03}
evaluation: {games: 2000}
matmul_precision: medium
