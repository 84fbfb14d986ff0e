"""Solitaire Qwixx, solved by backward induction."""
