seeds: 2
common: {steps: 64, num_envs: 16, network: {widths: [4]}, evaluation: {games: 20, times: 1}}
tasks:
  duel: {game: qwixx, opponents: heuristic}
algorithms:
  a2c: {algorithm: maskable-a2c}
