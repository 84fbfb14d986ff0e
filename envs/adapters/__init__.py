"""Adapters that present the engine through the PettingZoo, Gymnasium, OpenSpiel and batch APIs."""
