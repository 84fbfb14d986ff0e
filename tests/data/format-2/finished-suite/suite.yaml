format: 2
seeds: 2
common: {steps: 64, num_envs: 4, evaluation: {games: 20, times: 1}}
tasks:
  duel: {game: qwixx, opponents: heuristic}
algorithms:
  ippo: {network: {architecture: mlp, widths: [4]}}
  subclass: {algorithm: "stored_methods:Same", network: {architecture: mlp, widths: [4]}}
  function: {algorithm: "stored_methods:always_heuristic"}
