# One short round of Snowman, played close to its equilibrium, in two or three minutes of one core.
game: snowman
algorithm: mmd
rules: {distance: 2, points_to_win: 1}
shaping: 1
steps: 5_000_000
num_envs: 1024
network: {widths: [64, 64]}
hyperparameters: {gamma: 0.998}
evaluation: {games: 1000, times: 4, exploitability: true}
