"""Exact solvers for two-player Snowman Dice: its equilibrium, and best responses to a policy.

`transitions` and `states` describe one player's states and moves, and everything else builds on
them. The equilibrium is computed by `shapley` with the help of `sweeps`, stored by `strategy`, and
queried through `solution` and `against_equilibrium`. A best response is computed by `best_response`
with the help of `response_round`, `tiles`, `response_sweep`, `shuffles`, `slow_pairs` and
`linear_system`. `explanation` splits its value by kind, with the help of `mistakes` and `ledger`.
"""
