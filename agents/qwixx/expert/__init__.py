"""The `expert` agent, which searches through one turn and rates the results with a value network.

There are two implementations. For two players, `agent` uses `outcomes`, `value_network` and
`white_choices`. For three to five players, `table_agent` uses `turn_search` and `table_network`. In
these names, "table" stands for a game of three to five players.
"""
