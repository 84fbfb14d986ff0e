"""Reading a report's runs from folders, from runs.json and from published suites."""
