# The shipped ippo agent for solitaire Qwixx.
game: qwixx
algorithm: ippo
rules: {num_players: 1}
steps: 40_000_000
num_envs: 2048
network: {widths: [48, 96]}
hyperparameters: {batch_size: 8192, gae_lambda: 0.4, ent_coef: 0.06, final_ent_share: 0.1, n_steps: 32, n_epochs: 1}
evaluation: {games: 2000}
