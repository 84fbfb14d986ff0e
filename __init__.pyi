from . import envs as envs
from . import train as train
from .agents.loading import load_agent as load_agent
from .agents.text_agent import TextAgent as TextAgent
from .arena.grade import grade as grade
from .arena.match import match as match
from .arena.records import read_record as read_record
from .arena.tournament import tournament as tournament
from .common.errors import InputError as InputError
from .common.notices import ResultWarning as ResultWarning
from .envs.adapters.batch import make_batch as make_batch
from .envs.adapters.simulator import make_simulator as make_simulator
from .envs.qwixx.afterstates import afterstates as afterstates
from .envs.qwixx.shuffling import random_sheet as random_sheet
from .envs.snowman.transitions import transitions as transitions
from .solvers.solve import solve as solve
from .train.agent_files import save_agent as save_agent
from .train.experiments.benchmark import benchmark as benchmark
from .train.experiments.tuning import tune as tune
from .train.report.report import report as report
from .train.sb3.vec_env import to_sb3 as to_sb3

__version__: str
