"""Benchmark suites, as YAML files."""
