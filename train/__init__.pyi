from .runs.runner import run as run
from .sb3.ippo import IPPO as IPPO
from .sb3.mmd import MMD as MMD
from .sb3.policies import NetworkPolicy as NetworkPolicy
from .sb3.self_play import SelfPlay as SelfPlay
from .sb3.vec_env import to_sb3 as to_sb3
