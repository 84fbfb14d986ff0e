"""RLlib: masked PPO in self-play, on the Parallel env as it is."""

import os
import tempfile
from pathlib import Path

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_USAGE_STATS_REPORT_URL"] = ""  # Without this, Ray reports that reports are off.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system: keeps Ray on the loopback.
# Unless it finds this file, Ray asks the cloud providers' metadata addresses where it runs.
home = tempfile.TemporaryDirectory()
Path(home.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
os.environ["HOME"] = os.environ["USERPROFILE"] = home.name

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env
from task import MODULE, RULES, must_beat_random
from torch import nn


class Masked(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        size = self.observation_space["observation"].shape[0]
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(size, 128), nn.ReLU(), nn.Linear(128, outputs))
            for outputs in (int(self.action_space.n), 1)
        )

    def _forward(self, batch, **_):
        logits = self.actor(batch["obs"]["observation"])
        return {"action_dist_inputs": logits.masked_fill(batch["obs"]["action_mask"] == 0, -1e8)}

    def compute_values(self, batch, embeddings=None):
        return self.critic(batch["obs"]["observation"])[:, 0]


ray.init(address="local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
keywords = {"reward": "score", "illegal": "raise", **RULES}
make_env = MODULE.parallel_env
register_env("game", lambda _: ParallelPettingZooEnv(make_env(**keywords)))
algorithm = (
    PPOConfig()
    .environment("game", disable_env_checking=True)  # Its check samples without the mask.
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    .rl_module(rl_module_spec=RLModuleSpec(module_class=Masked))
    .training(lr=5e-3, gamma=0.95, lambda_=0.9, num_epochs=4, minibatch_size=500)
    .training(train_batch_size_per_learner=1000, vf_clip_param=1e4, use_kl_loss=False)
    .debugging(seed=0)
    .build_algo()
)
for _ in range(25):
    algorithm.train()


def act(seen, masks):
    batch = {"obs": {"observation": torch.tensor(seen), "action_mask": torch.tensor(masks)}}
    logits = algorithm.get_module("shared").forward_inference(batch)["action_dist_inputs"]
    return torch.distributions.Categorical(logits=logits).sample()


must_beat_random(act)
ray.shutdown()
