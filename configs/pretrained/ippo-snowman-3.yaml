# The shipped ippo agent for three-player Snowman.
game: snowman
algorithm: ippo
rules: {num_players: 3}
opponents: self
self_play: {past_share: 0}
shaping: 1
steps: 25_000_000
num_envs: 2048
network: {widths: [96, 64]}
hyperparameters: {batch_size: 8192, ent_coef: 0.03, final_ent_share: 0.2, n_steps: 32, n_epochs: 1}
evaluation: {games: 1500}
