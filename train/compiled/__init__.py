"""Runs the forward and backward passes of small actor-critic networks as compiled code."""
