# One short round of Snowman, played close to its equilibrium, in about three minutes of one core.
game: snowman
algorithm: mmd
rules: {distance: 2, points_to_win: 1}
shaping: 1
steps: 12_000_000
num_envs: 1024
network: {widths: [64, 64]}
# Short rollouts make many steps of mirror descent.
hyperparameters: {n_steps: 4, gamma: 0.999, gae_lambda: 0.7, ent_coef: 0.04, n_epochs: 1}
evaluation: {games: 1000, times: 4, exploitability: true}
