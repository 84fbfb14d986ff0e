"""Qwixx: its rules, observation, positions and pictures.

docs/games/qwixx.md gives the rules in full. These are the terms that the code uses:

- A *cross* marks a cell of a player's score sheet. Each row is crossed from left to right.
- The *roller*, or active player, is the player who rolled the dice in this turn.
- A turn has two phases. In the first, every player takes a *white action*: crossing the sum of the
  white dice, or passing. In the second, the roller takes a *color action*: crossing the sum of a
  white and a colored die, or passing.
- A player *locks* a row by crossing its last cell. The row is then *closed* for all players.
- A row's *free column* is the first column right of its last cross. The columns before it are *used
  up*. This is unrelated to a *free cross*, which is a bonus in some variants (see `variants`).
- The *rules record* is the NumPy record from which compiled code reads the rules and lookup tables.
"""
