"""Support for the `VecEnv`: access to its single envs, and counting their steps."""
