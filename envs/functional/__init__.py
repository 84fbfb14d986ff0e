"""The games as pure JAX functions. Only `make` can be imported without JAX."""
