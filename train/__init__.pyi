from .runs.runner import run as run
from .sb3.ema_magnet import EMAMagnet as EMAMagnet
from .sb3.ippo import IPPO as IPPO
from .sb3.methods.minibatch import Minibatch as Minibatch
from .sb3.methods.policy_copy import PolicyCopy as PolicyCopy
from .sb3.mmd import MMD as MMD
from .sb3.policies import NetworkPolicy as NetworkPolicy
from .sb3.self_play import SelfPlay as SelfPlay
