"""What a run measures and stores: evaluations, its record, metrics, agents and checkpoints."""
