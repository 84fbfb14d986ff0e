"""The trainer of `expert`: python -m dicegym.train.expert runs/expert.npz"""
