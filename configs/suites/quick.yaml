# A check that everything runs, in under two minutes. Too short to compare algorithms.
format: 1
seeds: 3
common:
  steps: 60_000
  num_envs: 128
  network: {architecture: mlp}
  evaluation: {games: 500, times: 4}
tasks:
  qwixx-solo: {game: qwixx, rules: {num_players: 1}}
  qwixx-random: {game: qwixx, rules: {reward: margin}, opponents: random, evaluation: {opponent: random}}
algorithms:
  maskable-ppo: {algorithm: maskable-ppo}
  maskable-a2c: {algorithm: maskable-a2c}
  maskable-dqn: {algorithm: maskable-dqn, hyperparameters: {target_update_interval: 2000}}
  ppo: {algorithm: ppo}
