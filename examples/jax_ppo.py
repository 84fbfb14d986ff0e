"""Masked self-play PPO for two-player Qwixx, wholly under `jit` and vmapped over seeds.

Usage: python examples/jax_ppo.py [SEEDS] [STEPS]      trains, and plays each seed against genetic
       python examples/jax_ppo.py standard-v1 [SEEDS]  enters that suite beside the published runs
"""

import itertools
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

import dicegym

GAMES, ROLLOUT, MINIBATCHES, WIDTHS = 512, 16, (24, 1024), (128, 128)
LEARNING_RATE, LAMBDA, CLIP, ENTROPY = 5e-3, 0.6, 0.2, 0.12


def new_network(key, inputs, outputs):
    """Draw normal weights. Orthogonal ones need a QR, which can deadlock under `vmap` on a CPU."""
    shapes = list(itertools.pairwise((inputs, *WIDTHS, outputs)))
    scales = [2**0.5] * len(WIDTHS) + [0.01]
    keys = jax.random.split(key, len(shapes))
    return [
        (scale * jax.random.normal(own, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for own, shape, scale in zip(keys, shapes, scales, strict=True)
    ]


def forward(layers, observations, masks):
    """Return the actions' log-probabilities and the value, which is the network's last output."""
    x = observations
    for weights, biases in layers[:-1]:
        x = jax.nn.relu(x @ weights + biases)
    x = x @ layers[-1][0] + layers[-1][1]
    return jax.nn.log_softmax(jnp.where(masks, x[..., :-1], -1e9)), x[..., -1]


def chosen(log_probs, actions):
    return jnp.take_along_axis(log_probs, actions[..., None], -1)[..., 0]


def loss(layers, entropy_weight, observations, masks, actions, old_log_probs, advantages, returns):
    log_probs, values = forward(layers, observations, masks)
    ratios = jnp.exp(chosen(log_probs, actions) - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    objective = jnp.minimum(ratios * advantages, ratios.clip(1 - CLIP, 1 + CLIP) * advantages)
    objective -= entropy_weight * (jnp.exp(log_probs) * log_probs).sum(-1)
    return 5 * ((values - returns) ** 2).mean() - objective.mean(where=masks.sum(-1) > 1)


class PPO:
    """The state of a run is a tuple of the network, optimizer state, games, key and step count."""

    def __init__(self, env, steps):
        self.env, self.steps = env, steps
        self.optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam())

    def start(self, key):
        key, network_key, games_key = jax.random.split(key, 3)
        layers = new_network(network_key, self.env.observation_size, self.env.num_actions + 1)
        games = jax.vmap(self.env.init)(jax.random.split(games_key, GAMES))
        return layers, self.optimizer.init(layers), games, key, 0

    def play(self, layers, games, key):
        action_key, dice_key, start_key = jax.random.split(key, 3)
        log_probs, values = forward(layers, games.observations, games.masks)
        # One uniform number for each choice costs far less than one for each action.
        bounds = jnp.exp(log_probs).cumsum(-1)
        draws = (1 - jax.random.uniform(action_key, (*values.shape, 1))) * bounds[..., -1:]
        actions = ((bounds >= draws) & games.masks).argmax(-1)
        after = jax.vmap(self.env.step)(games, actions, jax.random.split(dice_key, GAMES))
        fresh = jax.vmap(self.env.init)(jax.random.split(start_key, GAMES))
        restart = jax.vmap(lambda old, new: jax.lax.cond(old.terminated, lambda: new, lambda: old))
        seen = games.observations, games.masks, actions, chosen(log_probs, actions)
        return restart(after, fresh), (seen, values, after.rewards, after.terminated[:, None])

    def update(self, run):
        layers, state, games, key, steps = run
        key, play_key, order_key = jax.random.split(key, 3)
        games, (seen, values, rewards, ended) = jax.lax.scan(
            partial(self.play, layers), games, jax.random.split(play_key, ROLLOUT)
        )

        def look_back(later, step):
            """Compute lambda-returns backwards in time. A forced move passes the return on."""
            value, reward, has_ended, has_choice = step
            target = reward + ~has_ended * later
            return jnp.where(has_choice, (1 - LAMBDA) * value + LAMBDA * target, target), target

        last, chooses = forward(layers, games.observations, games.masks)[1], seen[1].sum(-1) > 1
        returns = jax.lax.scan(look_back, last, (values, rewards, ended, chooses), reverse=True)[1]
        rows = [x.reshape(-1, *x.shape[3:]) for x in (*seen, returns - values, returns)]
        left = jnp.maximum(1 - steps / self.steps, 0)

        def descend(carry, picked):
            layers, state = carry
            gradients = jax.grad(loss)(
                layers, ENTROPY * (0.15 + 0.85 * left), *(x[picked] for x in rows)
            )
            updates, state = self.optimizer.update(gradients, state)
            return (
                jax.tree.map(lambda w, m: w - LEARNING_RATE * left * m, layers, updates),
                state,
            ), 0

        # Forced moves teach only the critic, so they are drawn less often.
        picks = jax.random.choice(order_key, chooses.size, MINIBATCHES, p=chooses.ravel() + 0.1)
        (layers, state), _ = jax.lax.scan(descend, (layers, state), picks)
        return layers, state, games, key, steps + chooses.sum()  # A step is one decision.

    def train(self, run, until):
        return jax.lax.while_loop(lambda run: run[-1] < until, self.update, run)


def save(layers, file):
    *hidden, (weights, biases) = layers
    dicegym.save_agent([*hidden, (weights[:, :-1], biases[:-1])], file, "qwixx", activation="relu")


def jax_ppo(task, seed, steps, report):
    """Train the same PPO as a function algorithm, which `dicegym.benchmark` can run."""
    ppo, file = PPO(task.make_jax(), steps), task.out / "latest.npz"
    run, train = ppo.start(jax.random.key(seed)), jax.jit(ppo.train)
    for until in np.linspace(0, steps, task.evaluations + 1):
        run = train(run, until)
        save(run[0], file)
        report(dicegym.load_agent(file, "qwixx"), int(run[-1]))


def enter_the_suite(seeds=10):
    algorithms = {"jax-ppo": {"algorithm": jax_ppo}}
    suite = {"tasks": ["standard-v1/qwixx-self-play"], "algorithms": algorithms, "seeds": seeds}
    runs = dicegym.benchmark(suite, "runs/jax-ppo", progress=True).out
    for row in dicegym.report([runs, "standard-v1"], tasks=["qwixx-self-play"]).rows:
        print("{algorithm:14} {mean:.1%} [{low:.1%}, {high:.1%}]".format_map(row))


def train_and_play(seeds=1, steps=20_000_000):
    ppo = PPO(dicegym.make_jax("qwixx"), steps)
    train = jax.jit(jax.vmap(lambda key: ppo.train(ppo.start(key), steps)[0]))
    networks = train(jax.vmap(jax.random.key)(jnp.arange(seeds)))
    # The agent reads `layers` whenever it plays, so one agent serves every seed.
    agent = dicegym.JaxAgent(lambda *inputs: forward(layers, *inputs)[0], "qwixx")
    for seed in range(seeds):
        layers = jax.tree.map(lambda x, seed=seed: x[seed], networks)
        mine = dicegym.match("qwixx", [agent, "genetic"], 20_000, seed=2026).agents[0]
        low, high = (100 * bound for bound in mine.win_share_ci)
        print(f"Seed {seed} against genetic: {mine.win_share:.1%} [{low:.1f}, {high:.1f}]")


if __name__ == "__main__":
    if sys.argv[1:2] == ["standard-v1"]:
        enter_the_suite(*map(int, sys.argv[2:]))
    else:
        train_and_play(*map(int, sys.argv[1:]))
