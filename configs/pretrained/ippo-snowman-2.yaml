# The shipped ippo agent for two-player Snowman.
game: snowman
algorithm: ippo
opponents: self
self_play: {past_share: 0}
shaping: 1
steps: 50_000_000
num_envs: 2048
network: {widths: [96, 96]}
hyperparameters: {batch_size: 8192, gamma: 0.995, ent_coef: 0.03, final_ent_share: 0.2, n_steps: 32, n_epochs: 1}
evaluation: {games: 2000}
