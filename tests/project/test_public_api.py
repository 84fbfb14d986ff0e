"""The names that users rely on: their arguments and defaults, their types, their docstrings."""

import inspect
import re
import sys

import gymnasium
import jedi
import pytest

import dicegym
from dicegym.envs import kwargs, qwixx_v0
from dicegym.envs.core.config import OPTIONS
from harness import completed
from tabletop import MODULES, ROOT, run_python

NEVER_CALLED = ("InputError", "ResultWarning", "Minibatch", "PolicyCopy")
FUNCTIONS = [
    thing
    for module in (dicegym, dicegym.train, *MODULES.values())
    for name in module.__all__
    if callable(thing := getattr(module, name)) and name not in NEVER_CALLED
]


def arguments_of(function):
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return re.sub(r"\*\*\w+", "**", str(inspect.Signature(plain)))[1:-1]


def test_the_public_names_keep_their_arguments_and_defaults():
    match = "game, agents, games=None, seed=0, *, transfer=False, {}progress=False, "
    match += "wrappers=None, **"
    options = "reward='win', illegal='warn', mask_in='both', features='full', render_mode=None"
    assert {f.__name__: arguments_of(f) for f in FUNCTIONS if "_v0" not in f.__module__} == {
        "TextAgent": "model, game, *, retries=2, max_workers=1, batch_size=None, **",
        "afterstates": "position, seat=None, **",
        "grade": "game, agent, games=None, seed=None, *, "
        "features='full', transfer=False, progress=False, tolerance=None, upper_bound=False, "
        "explain=False, **",
        "load_agent": "agent, game, *, seed=None, greedy=None, transfer=False, wrappers=(), **",
        "make_batch": "game, num_games, *, copy=True, autoreset=True, rule_variations=None, "
        "start_states=None, threads=1, **",
        "make_simulator": "game, **",
        "make_text_game": "game, **",
        "make_jax": "game, *, api=None, **",
        "JaxAgent": "policy, game, *, greedy=None, features='full', **",
        "Mixture": "members",
        "compare": "game, agent, other, games=None, seed=0, *, "
        "against=None, transfer=False, progress=False, **",
        "payoff_table": "game, agents, games=None, seed=0, *, transfer=False, progress=False, **",
        "exploit": "game, agent, steps=24000000, games=30000, seed=0, *, "
        "features='full', transfer=False, progress=False, **",
        "match": match.format("record=None, "),
        "random_sheet": "seed",
        "read_record": "path, *, reward=None, features='full'",
        "solve": "game, *, progress=False, **",
        "to_sb3": "make_env, num_envs=256, opponents=None, seed=None, *, "
        "engine='auto', skip_forced=None, rule_variations=None, learners='one', "
        "start_states=None",
        "tournament": match.format(""),
        "transitions": "position, actions, **",
        "run": "config, out=None, *, resume=False, progress=False, callback=None",
        "benchmark": "suite, out=None, *, jobs=None, ray=False, progress=False, only=None, "
        "accept_changes=False",
        "tune": "config, out=None, *, trials=20, search=None, progress=False, accept_changes=False",
        "report": "sources, out=None, *, tasks=None, algorithms=None, accept_changes=False",
        "save_agent": "network, path, game, *, greedy=None, wrappers=(), activation=None, **",
        "IPPO": "policy, env, learning_rate=0.01, n_steps=32, batch_size=2048, n_epochs=1, "
        "gamma=0.99, gae_lambda=0.6, clip_range=0.2, clip_range_vf=None, "
        "normalize_advantage=True, ent_coef=0.04, final_ent_share=0.3, vf_coef=0.5, "
        "max_grad_norm=0.5, target_kl=None, stats_window_size=100, tensorboard_log=None, "
        "policy_kwargs=None, verbose=0, seed=None, device='auto', _init_setup_model=True",
        "MMD": "policy, env, *, kl_coef=0.05, ent_coef=0.03, final_ent_share=0.05, **",
        "EMAMagnet": "policy, env, *, kl_coef=0.1, magnet_rate=0.1, barrier_coef=0.02, "
        "ent_coef=0.01, final_ent_share=0.1, **",
        "SelfPlay": "refresh_every=16384, snapshot_every=250000, pool_size=10, past_share=0.25, "
        "opponents=None",
        "NetworkPolicy": "observation_space, action_space, lr_schedule, *, architecture, layout, "
        "widths=(64, 128), activation_fn=<class 'torch.nn.modules.activation.ReLU'>, **",
    }
    assert [arguments_of(module.parallel_env) for module in MODULES.values()] == [
        "*, num_players=2, sheet='classic', marks_to_lock=5, locks_to_end=2, penalties_to_end=4, "
        "penalty_points=5, row_points=(0, 1, 3, 6, 10, 15, 21, 28, 36, 45, 55, 66, 78), "
        "variant='classic', observe_rules=False, " + options,
        "*, num_players=2, distance=6, points_to_win=3, max_cycles=1000, "
        "topple=(0.01, 0.12, 0.35), fumble=0.02, hit_standing=0.35, hit_moving=0.25, "
        "flick_off=0.25, throw_off=0.02, fetch=0.5, observe_rules=False, " + options,
    ]


def test_a_config_keeps_its_defaults():
    released = {
        "format": 2,
        "rules": {},
        "wrappers": [],
        "engine": "auto",
        "opponents": None,
        "self_play": {
            "refresh_every": 16_384,
            "snapshot_every": 250_000,
            "pool_size": 10,
            "past_share": 0.25,
        },
        "algorithm": "maskable-ppo",
        "learning_rate_schedule": "linear",
        "network": {"architecture": "auto", "widths": None, "activation": "relu"},
        "num_envs": 512,
        "steps": 1_000_000,
        "seed": 0,
        "evaluation": {"games": 1000, "times": 10, "regret": True, "exploitability": False},
        "device": "cpu",
        "matmul_precision": "highest",
        "threads": 1,
    }
    assert (
        completed({"game": "qwixx", **released}).stated() == completed({"game": "qwixx"}).stated()
    )


@pytest.mark.parametrize(
    ("game", "declared"), [("qwixx", kwargs.QwixxKwargs), ("snowman", kwargs.SnowmanKwargs)]
)
def test_the_typed_keywords_are_the_games(game, declared):
    assert {"num_players", *declared.__annotations__} == {*MODULES[game].env().rules, *OPTIONS}


def documented_methods():
    envs = qwixx_v0.raw_env(), qwixx_v0.parallel_env(), gymnasium.make("dicegym/Qwixx-v0").unwrapped
    names = dict.fromkeys(envs, "restore action_name action_from_name")
    names[dicegym.make_batch("qwixx", 1)] = "reset step position restore rules_of action_name"
    names[dicegym.load_agent("random", "qwixx")] = "act probabilities"
    names[dicegym.make_text_game("qwixx")] = "prompt read dataset reward"
    return [getattr(owner, name) for owner, each in names.items() for name in each.split()]


def test_everything_public_documents_its_arguments_and_its_result():
    for function in [*FUNCTIONS, *documented_methods()]:
        text = inspect.getdoc(function)
        assert re.search(r"(?s)\nArgs:\n.*\n(Returns|Yields|Raises):\n", text), function
        if "**kwargs: The other keywords of `env`" not in text:
            for name in inspect.signature(function).parameters:
                assert re.search(rf"(?m)^    \**{name}: ", text), (function, name)


def test_the_env_modules_are_there_after_importing_the_package():
    result = run_python("-c", "import dicegym; print(dicegym.envs.qwixx_v0.env())")
    assert result.stdout == "qwixx_v0\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory, needs_symlinks):
    """A folder with the source under the package's name, as an install has it."""
    package = tmp_path_factory.mktemp("site") / "dicegym"
    package.mkdir()
    for path in [
        *ROOT.glob("*.py"),
        *ROOT.glob("*.pyi"),
        *(init.parent for init in ROOT.glob("*/__init__.py")),
    ]:
        (package / path.name).symlink_to(path)
    return package.parent


def test_an_editor_completes_an_envs_keywords(site):
    code = "from dicegym.envs import qwixx_v0\nqwixx_v0.env(num_p"
    project = jedi.Project(site, sys_path=[str(site), *sys.path], smart_sys_path=False)
    assert [each.name for each in jedi.Script(code, project=project).complete()] == ["num_players="]


@pytest.mark.slow
def test_mypy_flags_a_users_typos_and_nothing_else(site):
    script = """\
import dicegym
from dicegym.envs import qwixx_v0

regret: float = dicegym.grade("qwixx", "ppo").regret
gain: float = dicegym.grade("snowman", "ppo", distance=2, progress=True).exploitability
value: float = dicegym.solve("qwixx", sheet="mixx-a").value
wins: int = dicegym.match("qwixx", ["ppo", "random"], reward="win").agents[0].wins
dicegym.envs.snowman_v0.parallel_env(num_players=3).reset(seed=0)
dicegym.macth("qwixx", ["ppo"])  # wrong
qwixx_v0.env(num_playres=2)  # wrong
qwixx_v0.env(num_players="2")  # wrong
qwixx_v0.env(distance=2)  # wrong
dicegym.make_batch("qwixx", 8, num_playres=2)  # wrong
dicegym.grade("qwixx", "ppo").exploitability  # wrong
dicegym.train.rnu("qwixx")  # wrong
"""
    (site / "script.py").write_text(script)
    heavy = "[mypy-torch.*,numba.*,llvmlite.*,stable_baselines3.*,sb3_contrib.*,matplotlib.*]"
    (site / "mypy.ini").write_text(f"[mypy]\nfollow_imports=silent\n{heavy}\nfollow_imports=skip")
    result = run_python("-m", "mypy", "script.py", cwd=site)
    flagged = {int(line) for line in re.findall(r"(?m)^script.py:(\d+): error", result.stdout)}
    wrong = {n for n, line in enumerate(script.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, result.stdout
