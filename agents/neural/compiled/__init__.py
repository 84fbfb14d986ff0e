"""A small network as compiled code: tracing it into a program, and running that."""
