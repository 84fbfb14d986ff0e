"""Language models as agents. The rest of the code sees a `BoundAgent`."""
