"""Training presets, as YAML files."""
