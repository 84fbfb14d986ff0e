"""How far an agent is from perfect play, and advice on single moves."""
