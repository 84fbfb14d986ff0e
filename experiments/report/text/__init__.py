"""A report's page and tables."""
