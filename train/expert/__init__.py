"""Trains the value networks of `expert`. Run it as `python -m dicegym.train.expert OUT.npz`.

`trainer` has the training loop, and `soap` its optimizer. For two players, `model` is the torch
network, and `self_play` makes the data with `next_roll` and `pruning`. For three to five players,
`table_model` and `table_self_play` do the same.
"""
