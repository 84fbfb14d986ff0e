"""The games as pure JAX functions. Only the module `make` can be imported without JAX."""
