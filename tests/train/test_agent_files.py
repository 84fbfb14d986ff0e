"""Any network as an agent file, and past selves under SB3's VecEnv wrappers."""

import base64
import importlib
import json
import os
import re
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize
from torch import nn

import dicegym
from dicegym.agents.neural.network import Network
from dicegym.envs import qwixx_v0, snowman_v0
from dicegym.train.masked_dqn import MaskableDQN
from tabletop import SMALL, run_python
from wrappers_for_tests import Reversed

pytestmark = pytest.mark.filterwarnings("ignore:.*illegal")


def inputs(game="qwixx", **rules):
    batch = dicegym.make_batch(game, 50, **rules)
    step = batch.step(batch.reset(seed=1).masks.argmax(2))
    return step.observations[:, 0], step.masks[:, 0]


SIZE, ACTIONS = (part.shape[1] for part in inputs())
TINY = {"game": "qwixx", "steps": 128, "num_envs": 4, "evaluation": {"games": 6, "times": 1}}


class Attentive(nn.Module):
    def __init__(self, size=SIZE, actions=ACTIONS):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(size, 32), nn.LayerNorm(32), nn.Dropout(0.5))
        self.out = nn.Linear(32, actions)

    def forward(self, observations, masks):
        rows = self.layers(observations).unflatten(1, (4, 8))
        mixed = ((rows @ rows.transpose(1, 2)).softmax(2) @ rows).flatten(1)
        return self.out(mixed).masked_fill(~masks, -torch.inf), mixed.sum(1)


def ppo(venv):
    return MaskablePPO("MlpPolicy", venv, n_steps=8, batch_size=32, n_epochs=1, seed=0)


def ippo(venv):
    layout = qwixx_v0.parallel_env().observation_layout
    network = {"architecture": "qwixx-rows", "layout": layout}
    return dicegym.train.IPPO(dicegym.train.NetworkPolicy, venv, policy_kwargs=network)


def dqn(venv):
    return DQN("MlpPolicy", venv, buffer_size=8)


def masked_dqn(venv):
    return MaskableDQN("MlpPolicy", venv, buffer_size=8)


def test_the_file_has_the_modules_logits_and_plays_without_torch(tmp_path):
    dicegym.save_agent(module := Attentive(), file := tmp_path / "mine.onnx", "qwixx")
    assert module.training
    expected = module.eval()(*map(torch.tensor, inputs()))[0].detach()
    logits = dicegym.load_agent(file, "qwixx").logits(*inputs())
    np.testing.assert_allclose(logits, expected, atol=1e-5)
    live = dicegym.match("qwixx", [module, "random"], 20).agents[0].mean_score
    program = (
        "import sys, dicegym; sys.modules['torch'] = None;"
        f"print(dicegym.match('qwixx', [{str(file)!r}, 'random'], 20).agents[0].mean_score)"
    )
    assert float(run_python("-c", program).stdout) == live
    dicegym.to_sb3(qwixx_v0.parallel_env, 2, opponents=file).reset()


def test_a_file_samples_in_snowman_or_not_as_it_is_told(tmp_path):
    module = Attentive(*(part.shape[1] for part in inputs("snowman", **SMALL)))
    for greedy in (False, True):
        dicegym.save_agent(module, tmp_path / f"{greedy}.onnx", "snowman", greedy=greedy, **SMALL)
    sampling = dicegym.load_agent(module, "snowman", greedy=False, **SMALL)
    mixed, greedy, live = (
        dicegym.load_agent(agent, "snowman", **SMALL).probabilities(*inputs("snowman", **SMALL))
        for agent in (tmp_path / "False.onnx", tmp_path / "True.onnx", sampling)
    )
    np.testing.assert_allclose(mixed, live, atol=1e-5)
    assert mixed.max(1).min() < greedy.max(1).min() == 1


@pytest.mark.parametrize("ending", ["npz", "onnx"])
@pytest.mark.parametrize("kind", [ppo, dqn])
def test_an_sb3_model_acts_as_its_file_does(tmp_path, kind, ending):
    model = kind(dicegym.to_sb3(qwixx_v0.parallel_env, 4))
    dicegym.save_agent(model, file := tmp_path / f"model.{ending}", "qwixx")
    live, stored = (dicegym.load_agent(each, "qwixx").act(*inputs()) for each in (model, file))
    assert np.array_equal(live, stored)


def test_a_models_normalization_goes_into_its_file(tmp_path):
    model = ppo(VecNormalize(dicegym.to_sb3(qwixx_v0.parallel_env, 4))).learn(64)
    dicegym.save_agent(model, file := tmp_path / "model.onnx", "qwixx", greedy=False)
    live, stored = (dicegym.load_agent(each, "qwixx", greedy=False) for each in (model, file))
    np.testing.assert_allclose(*(a.probabilities(*inputs()) for a in (live, stored)), atol=1e-5)
    with pytest.raises(dicegym.InputError, match=r"write an \.onnx file"):
        dicegym.save_agent(model, tmp_path / "model.npz", "qwixx")


def test_a_file_is_held_to_its_rules_and_wrappers(tmp_path):
    dicegym.save_agent(Attentive(), file := tmp_path / "a.onnx", "qwixx", sheet="mixx-a")
    with pytest.raises(dicegym.InputError, match="sheet"):
        dicegym.load_agent(file, "qwixx")
    model = ppo(dicegym.to_sb3(lambda: Reversed(qwixx_v0.parallel_env()), 4)).learn(32)
    for network, wrappers in [(Attentive(), [Reversed]), (model, [])]:
        dicegym.save_agent(network, file, "qwixx", wrappers=wrappers)
        with pytest.raises(dicegym.InputError, match="Reversed"):
            dicegym.load_agent(file, "qwixx")


class RarelyBranching(nn.Linear):
    def forward(self, x):
        return -super().forward(x) if (x[:, 18] > 99).any() else super().forward(x)


class BranchingInScript(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(SIZE, ACTIONS)

    def forward(self, x, masks):
        logits = -self.out(x) if bool((x[:, 18] > 99).any()) else self.out(x)
        return logits.masked_fill(~masks, -1e9), x.sum(1)


class Branching(Attentive):
    def forward(self, observations, masks):
        logits = super().forward(observations, masks)[0]
        return logits if len(observations) < 10 else logits * 2


@pytest.mark.parametrize(
    ("network", "name", "message"),
    [
        (Attentive(), "a.npz", r"write an \.onnx file"),
        (Attentive(), "a.pt", "ending"),
        (nn.Linear(3, ACTIONS), "a.onnx", f"{SIZE} features"),
        (nn.Linear(SIZE, 3), "a.onnx", "logits of shape"),
        (Branching(), "a.onnx", "other logits"),
        ("heuristic", "a.onnx", "heuristic is none of them"),
        ("heuristic", "a.npz", "heuristic is none of them"),
        (RarelyBranching(SIZE, ACTIONS), "a.onnx", "line .* depends on the input"),
    ],
)
def test_a_network_that_the_file_would_not_be_is_refused(tmp_path, network, name, message):
    with pytest.raises(dicegym.InputError, match=message):
        dicegym.save_agent(network, tmp_path / name, "qwixx")
    assert not [*tmp_path.iterdir()]


def test_a_damaged_file_is_refused(tmp_path):
    dicegym.save_agent(Attentive(), file := tmp_path / "a.onnx", "qwixx")
    file.write_bytes(file.read_bytes()[:2000])
    with pytest.raises(dicegym.InputError, match=r"a\.onnx is not a usable agent"):
        dicegym.load_agent(file, "qwixx")


@pytest.mark.parametrize("module", [qwixx_v0, snowman_v0])
@pytest.mark.parametrize("stack_first", [False, True])
def test_past_selves_see_what_the_learner_sees(module, stack_first, monkeypatch):
    """Each side's input is its own last two decisions of this game, normalized alike."""
    rules = {"max_cycles": 12} if module is snowman_v0 else {}
    inner = dicegym.to_sb3(lambda: module.parallel_env(**rules), 1, "self", seed=0)
    venv = VecFrameStack(inner, 2) if stack_first else inner
    normalizer = venv = VecNormalize(venv, training=False, clip_obs=100)
    normalizer.obs_rms.var[:], normalizer.epsilon = 0.25, 0
    venv = venv if stack_first else VecFrameStack(venv, 2)
    model, seen = ppo(venv), {True: [], False: []}
    scores = Network.scores

    def spy(network, observations):
        seen[False].extend(observations)
        return scores(network, observations)

    def step_wait(step=venv.step_wait):
        result = step()
        seen[True].extend(result[0].copy())
        return result

    monkeypatch.setattr(Network, "scores", spy)
    venv.step_wait = step_wait
    model.learn(160, dicegym.train.SelfPlay(refresh_every=16, snapshot_every=16))
    for frames in map(np.array, seen.values()):
        older, newer = np.hsplit(frames, 2)
        starts = ~older.any(1)
        assert np.array_equal(older[1:][~starts[1:]], newer[:-1][~starts[1:]])
        assert (1 < starts.sum() < len(starts) / 2, np.isin(2, newer)) == (True, True)


def test_a_wrapper_that_past_selves_cannot_follow_is_refused_by_name():
    class Negated(VecEnvWrapper):
        def reset(self):
            return -self.venv.reset()

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return -observations, *rest

    model = ppo(Negated(dicegym.to_sb3(qwixx_v0.parallel_env, 4, "self")))
    with pytest.raises(dicegym.InputError, match="Negated changes"):
        model.learn(32, dicegym.train.SelfPlay())


@pytest.mark.parametrize(
    ("module", "architecture"), [(qwixx_v0, "qwixx-rows"), (snowman_v0, "snowman-dice")]
)
def test_our_own_architectures_go_into_onnx_too(tmp_path, module, architecture):
    game, layout = architecture.partition("-")[0], module.parallel_env().observation_layout
    model = MaskablePPO(
        dicegym.train.NetworkPolicy,
        dicegym.to_sb3(module.parallel_env, 4),
        policy_kwargs={"architecture": architecture, "layout": layout},
    )
    both = []
    for file in (tmp_path / "a.npz", tmp_path / "a.onnx"):
        dicegym.save_agent(model, file, game, greedy=False)
        both.append(dicegym.load_agent(file, game).probabilities(*inputs(game)))
    np.testing.assert_allclose(*both, atol=1e-5)


def test_a_module_with_methods_of_its_own_is_saved_by_its_forward(tmp_path):
    class Busy(Attentive):
        def predict(self, observations): ...

    class Acting(Attentive):
        def act(self, observations, masks):
            return masks.argmax(1)

    traced = torch.jit.trace(Attentive().eval(), tuple(map(torch.tensor, inputs())))
    for module in (Busy(), traced):
        assert dicegym.load_agent(module, "qwixx").act(*inputs()).shape == (50,)
    dicegym.save_agent(
        Busy(), tmp_path / "a.onnx", "qwixx", wrappers=["wrappers_for_tests:Reversed"]
    )
    with pytest.raises(dicegym.InputError, match=r"act.* is not the best action"):
        dicegym.save_agent(Acting(), tmp_path / "a.onnx", "qwixx")


def test_a_policys_subclass_goes_into_npz_only_if_it_computes_the_same(tmp_path):
    class Same(MaskableActorCriticPolicy): ...

    class Normed(MaskableActorCriticPolicy):
        def _build_mlp_extractor(self):
            super()._build_mlp_extractor()
            self.mlp_extractor.policy_net.append(nn.LayerNorm(64))

    class Passing(MaskablePPO):
        def predict(self, observations, **_):
            return np.full(len(observations), 44), None

    venv, file = dicegym.to_sb3(qwixx_v0.parallel_env, 4), tmp_path / "a.npz"
    hooked = ppo(venv)
    hooked.policy.action_net.register_forward_hook(lambda _, __, logits: -logits)
    for model, message in [
        (MaskablePPO(Normed, venv), "onnx"),
        (hooked, "onnx"),
        (Passing("MlpPolicy", venv), "predict"),
    ]:
        with pytest.raises(dicegym.InputError, match=message):
            dicegym.save_agent(model, file, "qwixx")
    dicegym.save_agent(model := MaskablePPO(Same, venv), file, "qwixx")
    live, stored = (dicegym.load_agent(each, "qwixx").act(*inputs()) for each in (model, file))
    assert np.array_equal(live, stored)


def test_a_policy_that_does_not_play_by_its_logits_is_refused(tmp_path):
    model = ppo(dicegym.to_sb3(qwixx_v0.parallel_env, 4))
    model.policy._predict = lambda observations, **_: torch.full([len(observations)], 44)
    with pytest.raises(dicegym.InputError, match="predict"):
        dicegym.save_agent(model, tmp_path / "a.onnx", "qwixx")


def test_a_wrappers_text_and_private_arguments_are_compared(tmp_path):
    class Moded(Reversed):
        def __init__(self, env, mode):
            super().__init__(env)
            self._mode = mode

    a, b = ([partial(Moded, mode=mode)] for mode in "ab")
    dicegym.save_agent(Attentive(), file := tmp_path / "a.onnx", "qwixx", wrappers=a)
    dicegym.load_agent(file, "qwixx", wrappers=a)
    with pytest.raises(dicegym.InputError, match="other attributes"):
        dicegym.load_agent(file, "qwixx", wrappers=b)


class WithToken(Reversed):
    def __init__(self, env, token="first-secret"):
        super().__init__(env)
        self._token = token


def contents_of(file):
    """All of a file's bytes, with archives unpacked and SB3's pickles decoded."""
    data = file.read_bytes()
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            data = b"".join(map(archive.read, archive.namelist()))
    pickles = re.findall(rb'":serialized:": "([^"]*)"', data)
    return data.replace(b"\0", b"") + b"".join(map(base64.b64decode, pickles))


def test_a_wrappers_values_reach_no_agent_file_checkpoint_or_warning(tmp_path):
    wrapper = {"name": f"{__name__}:WithToken", "arguments": {"token": "given-secret"}}
    dicegym.train.run(TINY | {"wrappers": [wrapper]}, tmp_path)
    dicegym.save_agent(Attentive(), tmp_path / "mine.onnx", "qwixx", wrappers=[WithToken])
    files = [file for file in tmp_path.rglob("*") if file.suffix in (".npz", ".onnx", ".zip")]
    assert {file.parent.name for file in files} == {tmp_path.name, "history", "checkpoints"}
    for file in files:
        assert b"WithToken" in contents_of(file) and b"-secret" not in contents_of(file), file
    with pytest.warns(UserWarning, match="WithToken") as caught:
        dicegym.load_agent(tmp_path, "qwixx", wrappers=[WithToken], transfer=True)
    with pytest.raises(dicegym.InputError, match="WithToken") as refusal:
        dicegym.load_agent(tmp_path / "mine.onnx", "qwixx")
    assert "-secret" not in str([refusal.value, *(each.message for each in caught)])


def test_files_that_list_a_wrappers_values_still_match_that_wrapper(tmp_path):
    listed = ["WithToken(_token='first-secret')"]  # As version 0.3 stored it.
    model = ppo(dicegym.to_sb3(lambda: WithToken(qwixx_v0.parallel_env()), 4)).learn(32)
    dicegym.save_agent(model, file := tmp_path / "a.npz", "qwixx")
    arrays = dict(np.load(file))
    metadata = json.loads(str(arrays["metadata"])) | {"wrappers": listed}
    np.savez(file, **arrays | {"metadata": json.dumps(metadata)})
    model.observation_space.dicegym["wrappers"] = listed
    model.save(tmp_path / "a.zip")
    for stored in (file, MaskablePPO.load(tmp_path / "a.zip")):
        dicegym.load_agent(stored, "qwixx", wrappers=[WithToken])
        with pytest.raises(dicegym.InputError, match="other attributes") as refusal:
            dicegym.load_agent(stored, "qwixx", wrappers=[partial(WithToken, token="other")])
        assert "-secret" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore:.*a policy alone")
@pytest.mark.parametrize("ending", ["npz", "onnx"])
@pytest.mark.parametrize("kind", [ppo, ippo, dqn, masked_dqn])
def test_a_bare_policy_is_stored_as_its_model_is(tmp_path, kind, ending):
    model = kind(dicegym.to_sb3(qwixx_v0.parallel_env, 4))
    stored = []
    for network in (model, model.policy):
        dicegym.save_agent(network, file := tmp_path / f"a.{ending}", "qwixx")
        stored.append(dicegym.load_agent(file, "qwixx"))
    assert stored[0].metadata == stored[1].metadata
    assert np.array_equal(*(agent.logits(*inputs()) for agent in stored))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_torchscript_module_is_saved(tmp_path):
    plain = nn.Sequential(nn.Linear(SIZE, ACTIONS), nn.Dropout(0.5))
    torch.jit.script(plain).save(tmp_path / "plain.pt")
    for module in (
        torch.jit.script(BranchingInScript()),
        torch.jit.trace(nn.Linear(SIZE, ACTIONS), torch.tensor(inputs()[0])),
        torch.jit.load(tmp_path / "plain.pt"),
        nn.Sequential(torch.jit.script(plain), nn.Tanh()),
    ):
        dicegym.save_agent(module, file := tmp_path / "a.onnx", "qwixx")
        saved, live = (dicegym.load_agent(each, "qwixx") for each in (file, module))
        observations, masks = inputs()
        for seen in (observations, observations + 100):
            np.testing.assert_allclose(saved.logits(seen, masks), live.logits(seen, masks), 0, 1e-3)


@pytest.mark.parametrize(
    ("stored", "target"),
    [
        ("agent.npz", "agent.npz"),
        ("agent.onnx", "agent.npz"),
        ("agent.npz", "history/../agent.npz"),
        ("history/step-000000000064.npz", "history/step-000000000064.npz"),
        ("history/step-000000000064.npz", "../link/step-000000000064.npz"),
        ("agents/anchor.npz", "agents/anchor.npz"),
        ("agents/anchor/history/step-0.npz", "agents/anchor/history/step-0.npz"),
    ],
)
@pytest.mark.usefixtures("needs_symlinks")
def test_no_agent_of_a_finished_run_is_replaced(tmp_path, stored, target):
    run, layers = tmp_path / "run", [(np.ones((SIZE, ACTIONS)), np.ones(ACTIONS))]
    for folder in (run / "history", (run / stored).parent):
        folder.mkdir(parents=True, exist_ok=True)
    (tmp_path / "link").symlink_to(run / "history")
    (run / stored).write_text("the run's agent")
    for record in ('{"status": "finished"}', '{"Status": "Finished"}', '{"status": "fini'):
        (run / "run.json").write_text(record)
        with pytest.raises(dicegym.InputError, match="finished"):
            dicegym.save_agent(layers, run / target, "qwixx")
    assert (run / stored).read_text() == "the run's agent"
    for name in ("mine.npz", "mine.npz", "history/mine.npz"):
        dicegym.save_agent(layers, run / name, "qwixx")
    (run / "run.json").write_text('{"status": "running"}')
    dicegym.save_agent(layers, run / target, "qwixx")


def test_a_transformer_layer_is_saved(tmp_path):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    tokens = nn.Linear(SIZE, 32), nn.Unflatten(1, (4, 8))
    module = nn.Sequential(*tokens, layer, nn.Flatten(), nn.Linear(32, ACTIONS))
    dicegym.save_agent(module, tmp_path / "a.onnx", "qwixx")
    saved, live = (dicegym.load_agent(each, "qwixx") for each in (tmp_path / "a.onnx", module))
    np.testing.assert_allclose(saved.logits(*inputs()), live.logits(*inputs()), atol=1e-4)


def test_onnxruntime_is_never_imported_with_its_telemetry_on(tmp_path, monkeypatch):
    def spy(name, *rest):
        if name == "onnxruntime":
            settings.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        return import_module(name, *rest)

    settings, import_module = [], importlib.import_module
    import_module("onnxruntime")  # Under the tests' own setting, before that is taken away.
    monkeypatch.setattr(importlib, "import_module", spy)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    dicegym.save_agent(nn.Linear(SIZE, ACTIONS), tmp_path / "a.onnx", "qwixx")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    dicegym.load_agent(tmp_path / "a.onnx", "qwixx")
    assert {*settings} == {"1"}
