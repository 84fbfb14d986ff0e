format: 3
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
start_states:
- sheets:
  - {penalties: 1}
  - {}
wrappers: []
engine: auto
opponents: self
self_play: {refresh_every: 16384, snapshot_every: 250000, pool_size: 10, past_share: 0.25}
algorithm: stored_method:Anchored
inherit_defaults: true
hyperparameters: {learning_rate: 0.01, n_steps: 16, batch_size: 2048, n_epochs: 2,
  gamma: 1.0, gae_lambda: 0.6, clip_range: 0.2, clip_range_vf: null, normalize_advantage: true,
  ent_coef: 0.04, final_ent_share: 0.3, vf_coef: 0.5, max_grad_norm: 0.5, target_kl: null}
policy: null
policy_kwargs: {}
callbacks: []
init_from: null
critic_warmup: 0
learning_rate_schedule: linear
reward_scale: 1.0
shaping: 1.0
network:
  architecture: mlp
  widths: [4]
  activation: relu
num_envs: 4
steps: 256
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
labels: {task: null, algorithm: null, sweep: null}
device: cpu
matmul_precision: highest
threads: 1
