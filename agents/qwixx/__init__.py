"""Agents for Qwixx."""
