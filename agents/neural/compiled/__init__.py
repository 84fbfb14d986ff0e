"""Traces a small network into a list of instructions, and runs them with compiled code."""
