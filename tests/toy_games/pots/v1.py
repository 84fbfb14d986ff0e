from dicegym.envs.adapters.pettingzoo_envs import DiceAECEnv, DiceParallelEnv, OrderEnforcing
from dicegym.envs.core.config import EnvConfig


def env(**kwargs):
    return OrderEnforcing(raw_env(**kwargs))


def raw_env(**kwargs):
    return DiceAECEnv(EnvConfig.from_kwargs("pots_v1", kwargs))


def parallel_env(**kwargs):
    return DiceParallelEnv(EnvConfig.from_kwargs("pots_v1", kwargs))
