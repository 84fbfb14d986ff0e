format: 1
seeds: 1
common: {steps: 1000}
tasks:
  solitaire: {game: qwixx, rules: {num_players: 1}}
  small: {game: snowman, rules: {distance: 2}, steps: 2000}
algorithms:
  mine:
    algorithm: maskable-a2c
    hyperparameters: {gamma: 0.9}
    per_game: {snowman: {hyperparameters: {gamma: 0.5}}}
