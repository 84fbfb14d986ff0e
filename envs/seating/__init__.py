"""Who plays which seat: bound agents, their dispatcher, and a learner's view of the games."""
