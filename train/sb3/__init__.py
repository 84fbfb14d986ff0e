"""Extensions of Stable-Baselines3: a VecEnv, policies, algorithms and self-play."""
