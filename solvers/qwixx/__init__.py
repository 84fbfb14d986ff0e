"""The exact solution of solitaire Qwixx, by backward induction.

Read the modules in this order: `sheets` and `tallies` define the solver's state, `table` stores a
value for each state, `turn` computes one state's value from its successors, and
`backward_induction` visits all states. `solution` and `decoding` answer users' queries.
"""
