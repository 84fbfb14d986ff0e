"""TorchRL: masked PPO in self-play, on the Parallel env as it is."""

import torch
from task import MODULE, RULES, must_beat_random
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

torch.manual_seed(0)
game = MODULE.parallel_env(reward="score", illegal="raise", **RULES)
env = PettingZooWrapper(game, categorical_actions=True, seed=0)
SEEN, MASK = ("player", "observation", "observation"), ("player", "action_mask")
VALUE, LOGITS = ("player", "value"), ("player", "logits")
size, actions = env.observation_spec[SEEN].shape[-1], int(game.action_space("player_0").n)
net = MLP(size, actions, num_cells=[128], activation_class=torch.nn.ReLU)
critic = TensorDictModule(MLP(size, 1, num_cells=[128]), [SEEN], [VALUE])
actor = ProbabilisticActor(
    TensorDictModule(net, [SEEN], [LOGITS]),
    in_keys={"logits": LOGITS, "mask": MASK},
    out_keys=[env.action_key],
    distribution_class=MaskedCategorical,
    default_interaction_type="random",
    return_log_prob=True,
)
outputs = {"advantage": ("player", "advantage"), "value_target": ("player", "target")}
gae = GAE(gamma=0.95, lmbda=0.9, value_network=critic, time_dim=0)
gae.set_keys(value=VALUE, **outputs, **{k: ("player", k) for k in ("reward", "done", "terminated")})
loss = ClipPPOLoss(actor, critic, entropy_bonus=False)
loss.set_keys(value=VALUE, action=env.action_key, **outputs)
optimiser = torch.optim.Adam(loss.parameters(), 5e-3)

for _ in range(25):
    with torch.no_grad():
        rollout = gae(env.rollout(1000, actor, break_when_any_done=False))
    advantage = rollout[outputs["advantage"]]
    rollout[outputs["advantage"]] = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    for rows in torch.cat([torch.randperm(1000) for _ in range(4)]).split(250):
        losses = loss(rollout[rows])
        optimiser.zero_grad()
        (losses["loss_objective"] + losses["loss_critic"]).backward()
        optimiser.step()

must_beat_random(
    lambda seen, masks: MaskedCategorical(
        net(torch.tensor(seen)), mask=torch.tensor(masks)
    ).sample()
)
