"""Agents that play behind env wrappers of their own. The rest of the code sees a `BoundAgent`."""
