"""Many runs: benchmark suites and hyperparameter search."""
