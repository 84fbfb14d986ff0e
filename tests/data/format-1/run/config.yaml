format: 1
game: qwixx
rules:
  num_players: 2
  sheet: classic
  marks_to_lock: 5
  locks_to_end: 2
  penalties_to_end: 4
  penalty_points: 5
  row_points: [0, 1, 3, 6, 10, 15, 21, 28, 36, 45, 55, 66, 78]
  reward: win
  features: full
wrappers: []
engine: auto
opponents: self
self_play: {refresh_every: 16384, snapshot_every: 250000, pool_size: 10, past_share: 0.25}
algorithm: maskable-ppo
hyperparameters: {learning_rate: 0.002, n_steps: 8, batch_size: 128, n_epochs: 2,
  gae_lambda: 0.8, gamma: 1.0}
learning_rate_schedule: linear
reward_scale: 1.0
network:
  architecture: mlp
  widths: [4]
  activation: relu
num_envs: 16
steps: 512
seed: 0
evaluation: {opponent: heuristic, games: 10, times: 1, regret: true}
device: cpu
matmul_precision: highest
threads: 1
