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
opponents: heuristic
self_play: {refresh_every: 16384, snapshot_every: 250000, pool_size: 10, past_share: 0.25}
algorithm: maskable-a2c
hyperparameters: {learning_rate: 0.005, n_steps: 4, gae_lambda: 0.8, normalize_advantage: true,
  gamma: 1.0}
learning_rate_schedule: linear
reward_scale: 1.0
network:
  architecture: qwixx-rows
  widths: [4]
  activation: relu
num_envs: 16
steps: 64
seed: 1
evaluation: {opponent: heuristic, games: 20, times: 1, regret: true, exploitability: false,
  dice: 0}
labels: {task: duel, algorithm: a2c}
device: cpu
matmul_precision: highest
threads: 1
