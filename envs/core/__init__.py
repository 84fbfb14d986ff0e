"""What every game runs on: its definition, the engine, the step kernel and the RNG."""
