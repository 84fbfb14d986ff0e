"""Stock MaskablePPO on the Gymnasium env, with nothing of dicegym's in between."""

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_util import make_vec_env

ENV = "dicegym:dicegym/QwixxSolo-v0"  # The prefix imports the package.

model = MaskablePPO(
    "MlpPolicy", make_vec_env(ENV, 32), n_steps=32, batch_size=256, learning_rate=3e-3, seed=0
)
before, _ = evaluate_policy(model, make_vec_env(ENV, 10, seed=1000), 100, deterministic=False)
model.learn(16_000)
after, _ = evaluate_policy(model, make_vec_env(ENV, 10, seed=1000), 100, deterministic=False)
print(f"Mean score before training: {before:.1f}, after: {after:.1f}")
