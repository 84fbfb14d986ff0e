# The shipped ppo agent for two-player Snowman.
game: snowman
rules: {reward: margin}
opponents: {self: 2, heuristic: 1}
steps: 14_000_000
num_envs: 2048
network: {widths: [128, 128]}
hyperparameters: {learning_rate: 3e-3, n_steps: 16, batch_size: 2048, gamma: 0.99, ent_coef: 0.01}
self_play: {snapshot_every: 1_000_000}
evaluation: {games: 10_000}
matmul_precision: medium
