"""Exact values and strategies. Agents wrap them."""
