"""The `dicegym` command: parsing and printing."""
