# PettingZoo's own tic-tac-toe by self-play. It needs the render extra, for pygame.
game: pettingzoo.classic.tictactoe.tictactoe:env
opponents: {self: 3, random: 1}
steps: 100_000
num_envs: 64
hyperparameters: {batch_size: 256, n_epochs: 4, ent_coef: 0.03, learning_rate: 2e-3, n_steps: 32, gae_lambda: 0.8}
self_play: {refresh_every: 2048, snapshot_every: 10_000}
evaluation: {opponent: random, games: 1000, times: 4}
