# The shipped ppo agent for two-player Qwixx.
game: qwixx
opponents: self
shaping: 0
steps: 30_000_000
num_envs: 2048
network: {widths: [48, 128]}
hyperparameters: {learning_rate: 3e-3, n_steps: 16, batch_size: 2048, gae_lambda: 0.7, ent_coef: 0.02}
self_play: {snapshot_every: 1_000_000}
evaluation: {opponent: heuristic, games: 10_000}
matmul_precision: medium
