"""The description of each game: the only place where shared code learns about a game."""

from dicegym.envs.core.registry import BuiltInAgent, GameSpec, Solver
from .registration import register

_SCRIPTED = "scripted, for any rules and number of players"
_TRAINED = "trained by dicegym train, for the default rules and any number of players"
_SELF_PLAY = "like ppo, but stronger, and from self-play alone"
_EXPERT = "dicegym.agents.qwixx.expert"

QWIXX_V0 = GameSpec(
    name="qwixx",
    version=0,
    game="dicegym.envs.qwixx.game:Qwixx",
    module="dicegym.envs.qwixx_v0",
    gymnasium_ids={"dicegym/Qwixx-v0": {}, "dicegym/QwixxSolo-v0": {"num_players": 1}},
    agents={
        "heuristic": BuiltInAgent("dicegym.agents.qwixx.heuristic:Heuristic", _SCRIPTED),
        "genetic": BuiltInAgent("dicegym.agents.qwixx.genetic:Genetic", "a scripted baseline"),
        "ppo": BuiltInAgent("agents/qwixx/weights/ppo-{num_players}.npz", _TRAINED),
        "ippo": BuiltInAgent("agents/qwixx/weights/ippo-{num_players}.npz", _SELF_PLAY),
        "expert": BuiltInAgent(
            f"{_EXPERT}.table_agent:shipped_expert", "the strongest agent for two to five players"
        ),
        "optimal": BuiltInAgent(
            "dicegym.agents.qwixx.optimal:Optimal", "perfect play in solitaire"
        ),
    },
    architectures={"qwixx-rows": "dicegym.agents.qwixx.policy_network:SharedRowNetwork"},
    agent_kinds={
        "qwixx-value": f"{_EXPERT}.agent:Expert",
        "qwixx-table-value": f"{_EXPERT}.table_agent:TableExpert",
    },
    solver=Solver(1, "dicegym.solvers.qwixx.solution:QwixxSolution", "optimal"),
    estimator="expert",
    players_key="sheets",
    reward_scale=0.05,
    potential={"scores": 2.0},
    shaping_suffices=False,
)
SNOWMAN_V0 = GameSpec(
    name="snowman",
    version=0,
    game="dicegym.envs.snowman.game:Snowman",
    module="dicegym.envs.snowman_v0",
    gymnasium_ids={"dicegym/Snowman-v0": {}},
    agents={
        "heuristic": BuiltInAgent("dicegym.agents.snowman.heuristic:Heuristic", _SCRIPTED),
        "ppo": BuiltInAgent("agents/snowman/weights/ppo-{num_players}.npz", _TRAINED),
        "ippo": BuiltInAgent("agents/snowman/weights/ippo-{num_players}.npz", _SELF_PLAY),
        "magnet": BuiltInAgent(
            "agents/snowman/weights/magnet-{num_players}.npz",
            "trained by ema-magnet: the strongest network, and the least exploitable",
        ),
        "equilibrium": BuiltInAgent(
            "dicegym.agents.snowman.tabular:Equilibrium", "perfect play for two players"
        ),
    },
    architectures={"snowman-dice": "dicegym.agents.snowman.policy_network:DiceFaceNetwork"},
    solver=Solver(
        2,
        "dicegym.solvers.snowman.solution:SnowmanSolution",
        "equilibrium",
        "dicegym.agents.snowman.tabular:best_response",
        "dicegym.solvers.snowman.best_response:check_size",
    ),
    potential={"height": 0.05, "progress": 0.3, "points": 1.2},
    scatter="dicegym.envs.snowman.scattered:scatter",
)

register(QWIXX_V0, SNOWMAN_V0)
