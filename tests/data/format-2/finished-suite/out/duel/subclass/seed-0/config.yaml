format: 2
game: qwixx
rules:
  num_players: 2
  sheet: classic
  marks_to_lock: 5
  locks_to_end: 2
  penalties_to_end: 4
  penalty_points: 5
  row_points: [0, 1, 3, 6, 10, 15, 21, 28, 36, 45, 55, 66, 78]
  variant: classic
  observe_rules: false
  reward: win
  features: full
rule_variations: null
wrappers: []
engine: auto
opponents: heuristic
self_play: {refresh_every: 16384, snapshot_every: 250000, pool_size: 10, past_share: 0.25}
algorithm: stored_methods:Same
hyperparameters: {gamma: 0.99}
policy: null
policy_kwargs: {}
callbacks: []
init_from: null
critic_warmup: 0
learning_rate_schedule: constant
reward_scale: 1.0
shaping: 0.0
network:
  architecture: mlp
  widths: [4]
  activation: relu
num_envs: 4
steps: 64
seed: 0
evaluation:
  opponent: heuristic
  games: 20
  times: 1
  regret: true
  exploitability: false
  grade: false
  dice: 0
  rule_variations: null
  extra: {}
labels: {task: duel, algorithm: subclass, sweep: null}
device: cpu
matmul_precision: highest
threads: 1
