"""Independent PPO with shared parameters: one policy learns from every seat.

The class reads from top to bottom: its settings, the hooks for a new method, collecting a rollout,
and learning from that rollout.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping
from types import MethodType
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.train.compiled.actor_critic import using_torchs_threads
from dicegym.train.compiled.compiling import ActorCritic, compile_policy, fastest_network
from dicegym.train.compiled.ppo_loss import STATISTICS, LossSettings
from dicegym.train.sb3.methods.method_state import PPOWithMethodState
from dicegym.train.sb3.methods.minibatch import Minibatch
from dicegym.train.sb3.methods.policy_copy import PolicyCopy
from .decision_buffer import DecisionBuffer, Decisions, find_choices
from .methods.hook_checks import checked_extra_loss, refuse_misspelt_hooks
from .muon import Muon
from .policies import MaskedMlpPolicy
from .rollout_tools import DecisionProgressBar, mask_reader
from .shaping import ArrayOrTensor

_STEPS_WITHOUT_A_CHOICE = 10_000
"""A rollout raises an error after this many steps in which no slot had a choice of action.

Otherwise it would never end. A slot is one seat of one game in the `VecEnv`.
"""


class IPPO(PPOWithMethodState):
    """Masked PPO that learns from the decisions of all seats, and skips their forced moves.

    Give it `to_sb3(..., learners="all")`. One forward pass serves all the seats that have a
    choice. A step, as `learn` and `num_timesteps` count them, is one such decision. A decision
    earns the rewards up to its seat's next decision, and `gamma` and `gae_lambda` apply once
    between the two.

    `IPPO` is a `MaskablePPO`. To write a new method, subclass it and override any of the hooks
    `after_setup`, `extra_loss`, `after_update` and `extra_agents`. Saving and resuming keep the
    method's state: its policy copies, its modules, optimizers, tensors and arrays, and the numbers,
    lists and dicts that its hooks change.

    Args:
        policy: `"MlpPolicy"`, `NetworkPolicy`, or another masked actor-critic.
        env: A `VecEnv` with `action_masks`, flat observations and discrete actions.
        learning_rate: A number or a schedule. The optimizer is Muon, unless `policy_kwargs` has
            an `optimizer_class`.
        n_steps: The number of steps of the env in a rollout.
        batch_size: About how many decisions a minibatch has, since a rollout is split evenly.
            `None` makes the whole rollout one minibatch.
        n_epochs: The number of passes over each rollout.
        gamma: The discount from one of a seat's decisions to its next.
        gae_lambda: The weight of later decisions in an advantage.
        clip_range: How far the probability ratio may move from 1. A number or a schedule.
        clip_range_vf: How far the value may move. `None` does not clip it.
        normalize_advantage: Whether to standardize the advantages, over each whole rollout.
        ent_coef: The weight of the entropy bonus at the start.
        final_ent_share: That weight falls linearly to this share of `ent_coef`.
        vf_coef: The weight of the critic's loss.
        max_grad_norm: The gradient's norm is clipped to this value.
        target_kl: An update stops early once its KL divergence exceeds 1.5 times this value.
        stats_window_size: How many episodes the logs average.
        tensorboard_log: A folder for TensorBoard.
        policy_kwargs: The policy's arguments.
        verbose: 1 prints the logs.
        seed: Seeds torch and the env.
        device: Where the policy and the rollout are kept.
        _init_setup_model: Whether to build the policy. SB3's `load` turns this off.

    Raises:
        InputError: The env's spaces do not fit, or no seat ever has a choice.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": MaskedMlpPolicy}
    rollout_buffer: DecisionBuffer  # type: ignore[assignment]
    clip_range: Schedule
    clip_range_vf: Schedule | None
    _buffer_ends_at: object
    """The observations after the buffer's last step. They are used to detect a reset of the env."""

    def __init__(
        self,
        policy: str | type[MaskableActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-2,
        n_steps: int = 32,
        batch_size: int | None = 2048,
        n_epochs: int = 1,
        gamma: float = 0.99,
        gae_lambda: float = 0.6,
        clip_range: float | Schedule = 0.2,
        clip_range_vf: float | Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.04,
        final_ent_share: float = 0.3,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        target_kl: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self.final_ent_share = checks.probability("final_ent_share", final_ent_share)
        super().__init__(
            policy,
            env,
            learning_rate=learning_rate,
            n_steps=checks.integer("n_steps", n_steps, 1),
            batch_size=None if batch_size is None else checks.integer("batch_size", batch_size, 1),
            n_epochs=checks.integer("n_epochs", n_epochs, 1),
            gamma=gamma,
            gae_lambda=gae_lambda,
            clip_range=clip_range,
            clip_range_vf=clip_range_vf,
            normalize_advantage=normalize_advantage,
            ent_coef=ent_coef,
            vf_coef=vf_coef,
            max_grad_norm=max_grad_norm,
            target_kl=target_kl,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=_init_setup_model,
        )

    def _setup_model(self) -> None:
        is_flat = isinstance(self.observation_space, spaces.Box)
        if not (is_flat and isinstance(self.action_space, spaces.Discrete)):
            raise InputError("IPPO needs Box observations and Discrete actions, as to_sb3 gives")
        # The caller's `policy_kwargs` are restored below, since SB3's `load` compares the stored
        # ones with those that it is given.
        given = self.policy_kwargs
        self.policy_kwargs = {"optimizer_class": Muon, **given}
        super()._setup_model()
        self.policy_kwargs = given
        self._new_buffer()
        refuse_misspelt_hooks(type(self), IPPO)
        self.after_setup()

    # The hooks for a new method, and what they can use.

    def after_setup(self) -> None:
        """Override this to make the method's own modules, parameters and optimizers.

        It is called once the policy exists, both in a new model and in `load`, and before any
        stored weights are restored. To train a parameter together with the policy, pass it to
        `self.policy.optimizer.add_param_group`.
        """

    def extra_loss(self, batch: Minibatch) -> Tensor | float:
        """Override this to add a term to PPO's loss.

        Args:
            batch: The decisions of one gradient step, with the policy's outputs for them.

        Returns:
            One number with gradients, usually a mean over the batch. `0.0` adds nothing.
        """
        return 0.0

    def after_update(self) -> None:
        """Override this to act once for each rollout, after its last gradient step."""

    def extra_agents(self) -> Mapping[str, object]:
        """Override this to have a run evaluate and save more agents than the policy.

        Returns:
            The agents by their names. A `policy_copy` is such an agent.
        """
        return {}

    def policy_copy(self, name: str) -> PolicyCopy:
        """Get a frozen copy of the policy, which is made at the first call with this name.

        The copy is kept in checkpoints, runs as compiled code where the policy does, and is an
        agent. To refresh it, call its `load_state_dict(self.policy.state_dict())`. For a moving
        average, change its `parameters()` in place.

        Args:
            name: Later calls with the same name return the same copy.

        Returns:
            An SB3 policy that also has `log_probs(observations, masks)`.
        """
        return self._copy(name)

    @property
    def progress_remaining(self) -> float:
        """The share of training that is left, for annealing. It is 0 at the last update."""
        return max(self._current_progress_remaining, 0.0)

    def potential(self, observations: ArrayOrTensor) -> ArrayOrTensor:
        """Give the shaping potential, which is zero unless a run with `shaping` made this model.

        Add it to the critic's value to get the value in the game without shaping.

        Args:
            observations: An array or a tensor, whose last axis is an observation.

        Returns:
            An array or a tensor with one number for each observation.
        """
        if isinstance(observations, Tensor):
            return observations.new_zeros(observations.shape[:-1])
        return np.zeros(np.shape(observations)[:-1], np.float32)

    # Training alternates between `collect_rollouts` and `train`.

    def learn(self, total_timesteps: int, *args: Any, **kwargs: Any) -> Self:
        """As `MaskablePPO.learn`. A small `NetworkPolicy` on the CPU runs as compiled code."""
        with using_torchs_threads() if compile_policy(self.policy) else contextlib.nullcontext():
            return super().learn(total_timesteps, *args, **kwargs)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer | DecisionBuffer,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        """Step the env and store its decisions. Return `False` if a callback stops the training."""
        if self._last_obs is not self._buffer_ends_at:
            # The env was reset, so the decisions that still await their outcome will never get one.
            self._new_buffer()
        rollout_buffer = self.rollout_buffer
        rollout_buffer.gamma, rollout_buffer.gae_lambda = self.gamma, self.gae_lambda
        self.policy.set_training_mode(False)
        read_masks = mask_reader(env, use_masking)
        callback.on_rollout_start()
        network = fastest_network(self.policy)

        # Callbacks read the local variables, so these have the names that SB3 gives them.
        n_steps, steps_before = 0, self.num_timesteps
        while n_steps < n_rollout_steps or self.num_timesteps == steps_before:
            if n_steps >= max(n_rollout_steps, _STEPS_WITHOUT_A_CHOICE):
                raise InputError(f"no learner had a choice in {n_steps:,} steps of the env")
            action_masks = read_masks()
            obs_tensor = torch.as_tensor(self._last_obs, device=self.device)
            actions, values, log_probs = self._choose_actions(network, obs_tensor, action_masks)
            new_obs, rewards, dones, infos = env.step(actions)
            n_steps += 1
            callback.update_locals(locals())
            continue_training = callback.on_step()
            self._store_rewards(rewards, dones, infos)
            self._last_obs = self._buffer_ends_at = new_obs  # type: ignore[assignment]
            self._last_episode_starts = dones
            if not continue_training:
                return False
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _choose_actions(
        self, network: ActorCritic, observations: Tensor, masks: Array
    ) -> tuple[Array, Tensor, Tensor]:
        """Return an action for each slot, and store the decisions of the slots that had a choice.

        For callbacks, also return each slot's value and its action's log-probability. A slot
        without a choice has the value NaN.
        """
        actions, slots = find_choices(masks)
        all_values = torch.full((len(masks), 1), torch.nan, device=self.device)
        all_log_probs = torch.zeros(len(masks), device=self.device)
        if len(slots):
            rows = torch.as_tensor(slots, device=self.device)
            seen = observations.index_select(0, rows)
            legal = torch.as_tensor(masks.take(slots, 0), device=self.device)
            chosen, values, log_probs = network.sample(seen, legal)
            self.rollout_buffer.add(slots, Decisions(seen, legal, chosen, log_probs, values))
            actions[slots] = chosen.cpu().numpy()
            all_values.index_copy_(0, rows, values[:, None])
            all_log_probs.index_copy_(0, rows, log_probs)
            self.num_timesteps += len(slots)
        return actions, all_values, all_log_probs

    def _store_rewards(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        """Credit one step's rewards. A truncated game also earns the value of its last state."""
        ended = np.flatnonzero(dones).tolist()
        logged = ended[-self._stats_window_size :]  # SB3 keeps only that many episodes.
        self._update_info_buffer([infos[slot] for slot in logged], dones[logged])
        rewards = rewards.astype(np.float64)
        if truncated := [slot for slot in ended if infos[slot].get("TimeLimit.truncated")]:
            last = np.stack([infos[slot]["terminal_observation"] for slot in truncated])
            with torch.no_grad():
                values = self.policy.predict_values(torch.as_tensor(last, device=self.device))
            rewards[truncated] += self.gamma * values.flatten().cpu().numpy()
        self.rollout_buffer.credit(rewards, dones)

    def train(self) -> None:
        """Learn from the rollout's decisions whose outcome is known, then call `after_update`."""
        self._current_progress_remaining = self.progress_remaining
        if rollout := self.rollout_buffer.finish():
            self._update(*rollout)
        with self._running_hooks():
            self.after_update()

    def _update(self, decisions: Decisions, advantages: Tensor, rows: Tensor) -> None:
        """Take the gradient steps of one rollout, on the decisions in `rows`."""
        optimizer = self.policy.optimizer
        self.policy.set_training_mode(True)
        self._update_learning_rate(optimizer)
        network = fastest_network(self.policy)
        optimized = (weights for group in optimizer.param_groups for weights in group["params"])
        parameters = list(dict.fromkeys([*self.policy.parameters(), *optimized]))

        returns = advantages + decisions.values
        if self.normalize_advantage and len(rows) > 1:
            std, mean = torch.std_mean(advantages[rows])
            advantages = (advantages - mean) / (std + 1e-8)
        targets = torch.stack([decisions.log_probs, decisions.values, advantages, returns], 1)
        columns = decisions.observations, decisions.masks, decisions.actions, targets

        history = []
        with self._running_hooks():
            for chosen in self._minibatches(rows):
                minibatch = (column.index_select(0, chosen) for column in columns)
                loss, statistics = self._loss(network, *minibatch)
                history.append(statistics)
                if self.target_kl is not None and statistics["approx_kl"] > 1.5 * self.target_kl:
                    break
                optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm, foreach=True)
                optimizer.step()
        self._n_updates += self.n_epochs
        self._log_update(history, decisions.values[rows], returns[rows])

    def _minibatches(self, rows: Tensor) -> Iterator[Tensor]:
        """For each epoch, shuffle the rows and split them into minibatches of equal size."""
        count = max(round(len(rows) / (self.batch_size or len(rows))), 1)
        for _ in range(self.n_epochs):
            yield from rows.take(torch.randperm(len(rows), device=rows.device)).tensor_split(count)

    def _loss(
        self,
        network: ActorCritic,
        observations: Tensor,
        masks: Tensor,
        actions: Tensor,
        targets: Tensor,
    ) -> tuple[Tensor, dict[str, float]]:
        """Return the loss of one minibatch, and its statistics for the log.

        PPO's own terms are written out in `train/compiled/ppo_loss.py`.
        """
        settings = self._loss_settings()
        if self.extra_loss == MethodType(IPPO.extra_loss, self):
            loss, statistics = network.ppo_loss(settings, observations, masks, actions, targets)
        else:
            new = network.evaluate(observations, masks, actions, all_actions=True)
            loss, statistics = new.ppo_loss(settings, targets)

            def all_log_probs() -> Tensor:
                if new.all_log_probs is not None:
                    return new.all_log_probs
                with torch.enable_grad():
                    return network.all_log_probs(observations, masks)

            old_log_probs, _, advantages, returns = (each.clone() for each in targets.unbind(1))
            log_ratios = new.log_probs - old_log_probs
            batch = Minibatch(
                observations=observations,
                masks=masks,
                actions=actions,
                advantages=advantages,
                returns=returns,
                old_log_probs=old_log_probs,
                values=new.values,
                ratios=log_ratios.exp(),
                log_ratios=log_ratios,
                _compute_log_probs=all_log_probs,
            )
            loss = loss + checked_extra_loss(self.extra_loss(batch), self.policy)
        return loss, dict(zip(STATISTICS, statistics.tolist(), strict=True), loss=loss.item())

    def _loss_settings(self) -> LossSettings:
        """Return the clip ranges and the loss's weights, as the schedules have them now."""
        left = self.progress_remaining
        value_clip = math.inf if self.clip_range_vf is None else self.clip_range_vf(left)
        share = self.final_ent_share + (1 - self.final_ent_share) * left
        settings = self.clip_range(left), value_clip, self.vf_coef, share * self.ent_coef
        return LossSettings(*map(float, settings))

    def _log_update(self, history: list[dict[str, float]], values: Tensor, returns: Tensor) -> None:
        """Log the means over all minibatches, under the names that `MaskablePPO` uses."""
        record = self.logger.record
        for name in STATISTICS:
            record(f"train/{name}", sum(each[name] for each in history) / len(history))
        explained = explained_variance(values.cpu().numpy(), returns.cpu().numpy())
        record("train/explained_variance", explained)
        record("train/clip_range", self.clip_range(self.progress_remaining))
        if self.clip_range_vf is not None:
            record("train/clip_range_vf", self.clip_range_vf(self.progress_remaining))
        record("train/n_updates", self._n_updates, exclude="tensorboard")

    # SB3's housekeeping.

    def _new_buffer(self) -> None:
        self.rollout_buffer = DecisionBuffer(self.n_envs, self.gamma, self.gae_lambda)
        self._buffer_ends_at = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_buffer_ends_at"]

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        given = super()._init_callback(callback)
        if not progress_bar:
            return given
        return super()._init_callback(CallbackList([given, DecisionProgressBar()]))
