"""The engine behind the PettingZoo, Gymnasium, OpenSpiel and batch APIs."""
