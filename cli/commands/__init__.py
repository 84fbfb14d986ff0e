"""The commands. Each module parses its arguments, calls the layers below, and prints."""
