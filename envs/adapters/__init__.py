"""The engine behind the PettingZoo, Gymnasium and batch APIs."""
