# The shipped ppo agent for two-player Snowman.
game: snowman
rules: {reward: win} # On `margin` it would go for two points where one wins the game.
opponents: {self: 3, heuristic: 1}
shaping: 0
steps: 20_000_000
num_envs: 1024
network: {widths: [128, 128]}
hyperparameters:
  learning_rate: 3e-3
  n_steps: 16
  batch_size: 2048
  gamma: 0.995
  gae_lambda: 0.7
  ent_coef: 0.007
self_play: {snapshot_every: 1_000_000}
evaluation: {games: 2000, times: 20}
