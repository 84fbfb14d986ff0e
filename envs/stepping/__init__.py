"""The engine, which holds a batch of games, and resets and steps them."""
