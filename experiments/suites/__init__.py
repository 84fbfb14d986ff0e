"""Benchmark suites: from a suite's file to a folder of runs."""
