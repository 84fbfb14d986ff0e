"""Independent PPO with shared parameters: one policy learns from every seat."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ProgressBarCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.jit import Array, kernel
from dicegym.envs.core.dispatch import count_options
from .compiling import compile_policy
from .decision_buffer import DecisionBuffer, Decisions
from .muon import Muon
from .policies import MaskedMlpPolicy

_STEPS_WITHOUT_A_CHOICE = 10_000


@kernel
def _find_choices(masks: Array, actions: Array, slots: Array) -> int:
    """List the slots with several legal actions, and give each other one its only action."""
    count = 0
    for slot in range(len(masks)):
        options, actions[slot] = count_options(masks[slot])
        slots[count] = slot
        count += options > 1
    return count


class _DecisionsBar(ProgressBarCallback):
    """SB3's own bar adds one for every slot, also for those that had no choice."""

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._first = self.model.num_timesteps

    def _on_step(self) -> bool:
        taken = min(self.model.num_timesteps - self._first, self.pbar.total)
        self.pbar.update(taken - self.pbar.n)
        return True


class IPPO(MaskablePPO):
    """Masked PPO that learns from the decisions of all slots, and skips their forced moves.

    Give it `to_sb3(..., learners="all")`. One forward pass serves all the seats that have a
    choice. A step, as `learn` and `num_timesteps` count them, is one such decision. It earns the
    rewards up to its seat's next decision, and `gamma` and `gae_lambda` apply once between the two.

    Args:
        policy: `"MlpPolicy"`, `NetworkPolicy`, or another masked actor-critic.
        env: A `VecEnv` with `action_masks`, flat observations and discrete actions.
        learning_rate: A number or a schedule. The optimizer is Muon, unless `policy_kwargs` has
            an `optimizer_class`.
        n_steps: Steps of the env in a rollout.
        batch_size: About how many decisions a minibatch has: a rollout is split evenly.
        n_epochs: Passes over each rollout.
        gamma: The discount from one of a seat's decisions to its next.
        gae_lambda: The weight of later decisions in an advantage.
        clip_range: How far the probability ratio may move. A number or a schedule.
        clip_range_vf: The same for the value, if at all.
        normalize_advantage: Standardize the advantages, over each whole rollout.
        ent_coef: The weight of the entropy at the start.
        final_ent_share: The weight falls in a line to this share of it.
        vf_coef: The weight of the critic's loss.
        max_grad_norm: Gradients are clipped to it.
        target_kl: An update stops once the policy has moved 1.5 times this far.
        stats_window_size: How many episodes the logs average.
        tensorboard_log: A folder for TensorBoard.
        policy_kwargs: The policy's arguments.
        verbose: 1 prints the logs.
        seed: Seeds torch and the env.
        device: Where the policy and the rollout are kept.
        _init_setup_model: SB3's `load` turns it off.

    Raises:
        InputError: The env's spaces do not fit, or none of its slots ever has a choice.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": MaskedMlpPolicy}
    rollout_buffer: DecisionBuffer  # type: ignore[assignment]

    def __init__(
        self,
        policy: Any,
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-2,
        n_steps: int = 32,
        batch_size: int = 2048,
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
            batch_size=checks.integer("batch_size", batch_size, 1),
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
        given = self.policy_kwargs  # `load` compares them with the caller's.
        self.policy_kwargs = {"optimizer_class": Muon, **given}
        super()._setup_model()
        self.policy_kwargs = given
        self._network: Any = self.policy
        self._new_buffer()

    def learn(self, total_timesteps: int, *args: Any, **kwargs: Any) -> Self:
        """As `MaskablePPO.learn`. A small `NetworkPolicy` on the CPU runs as compiled code."""
        compiled = compile_policy(self.policy)
        self._network = compiled or self.policy
        try:
            with compiled.on_torchs_threads() if compiled else contextlib.nullcontext():
                return super().learn(total_timesteps, *args, **kwargs)
        finally:
            self._network = self.policy

    def _init_callback(self, callback: Any, progress_bar: bool = False) -> BaseCallback:
        given = super()._init_callback(callback)
        return (
            super()._init_callback(CallbackList([given, _DecisionsBar()]))
            if progress_bar
            else given
        )

    def _new_buffer(self) -> None:
        self.rollout_buffer = DecisionBuffer(self.n_envs, self.gamma, self.gae_lambda)
        self._buffer_ends_at: Any = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_buffer_ends_at", "_network"]

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: Any,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        if self._last_obs is not self._buffer_ends_at:  # After a reset, open decisions are void.
            self._new_buffer()
        rollout_buffer = self.rollout_buffer
        rollout_buffer.gamma, rollout_buffer.gae_lambda = self.gamma, self.gae_lambda
        self.policy.set_training_mode(False)
        get_masks = self._mask_reader(env, use_masking)
        callback.on_rollout_start()
        n_steps, steps_before = 0, self.num_timesteps
        while n_steps < n_rollout_steps or self.num_timesteps == steps_before:
            if n_steps >= max(n_rollout_steps, _STEPS_WITHOUT_A_CHOICE):
                raise InputError(f"no learner had a choice in {n_steps:,} steps of the env")
            action_masks = get_masks()
            obs_tensor = torch.as_tensor(self._last_obs, device=self.device)
            actions, values, log_probs = self._decide(obs_tensor, action_masks)
            new_obs, rewards, dones, infos = env.step(actions)
            n_steps += 1
            callback.update_locals(locals())
            goes_on = callback.on_step()
            self._take_in(rewards, dones, infos)
            self._last_obs = self._buffer_ends_at = new_obs  # type: ignore[assignment]
            self._last_episode_starts = dones
            if not goes_on:
                return False
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _mask_reader(self, env: Any, use_masking: bool) -> Callable[[], Array]:
        assert isinstance(self.action_space, spaces.Discrete)
        if not use_masking and vars(env.unwrapped).get("all_seats_learn"):
            raise InputError("where all seats learn, only the masks tell which of them are to move")
        if not use_masking:
            return np.ones((env.num_envs, self.action_space.n), bool).copy
        if not is_masking_supported(env):
            raise InputError("the env has no action_masks: pass use_masking=False to learn()")
        # Asking slot by slot, as sb3-contrib does, would cost more than the games.
        read = getattr(env, "action_masks", None) or (lambda: get_action_masks(env))
        return lambda: np.ascontiguousarray(read(), bool)

    def _decide(self, observations: Tensor, masks: Array) -> tuple[Array, Tensor, Tensor]:
        """An action for each slot. Those with a choice go into the buffer.

        Callbacks also get each slot's value, which is NaN if it has no choice, and log-probability.
        """
        actions, slots = np.empty((2, len(masks)), np.int64)
        slots = slots[: _find_choices(masks, actions, slots)]
        all_values = torch.full((len(masks), 1), torch.nan, device=self.device)
        all_log_probs = torch.zeros(len(masks), device=self.device)
        if len(slots):
            rows = torch.as_tensor(slots, device=self.device)
            seen = observations.index_select(0, rows)
            legal = torch.as_tensor(masks[slots], device=self.device)
            with torch.no_grad():
                chosen, values, log_probs = self._network(seen, action_masks=legal)
            self.rollout_buffer.add(
                slots, Decisions(seen, legal, chosen, log_probs, values.flatten())
            )
            actions[slots] = chosen.cpu().numpy()
            all_values[rows, 0], all_log_probs[rows] = values.flatten(), log_probs
            self.num_timesteps += len(slots)
        return actions, all_values, all_log_probs

    def _take_in(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        ended = np.flatnonzero(dones).tolist()
        self._update_info_buffer([infos[slot] for slot in ended], dones[ended])
        rewards = rewards.astype(np.float64)
        if cut_off := [slot for slot in ended if infos[slot].get("TimeLimit.truncated")]:
            last = np.stack([infos[slot]["terminal_observation"] for slot in cut_off])
            with torch.no_grad():
                values = self.policy.predict_values(torch.as_tensor(last, device=self.device))
            rewards[cut_off] += self.gamma * values.flatten().cpu().numpy()
        self.rollout_buffer.credit(rewards, dones)

    def train(self) -> None:
        """Learn from the decisions whose outcome is known."""
        if (rollout := self.rollout_buffer.finish()) is None:
            return
        decisions, advantages, rows = rollout
        self.policy.set_training_mode(True)
        self._current_progress_remaining = max(self._current_progress_remaining, 0.0)
        self._update_learning_rate(self.policy.optimizer)
        returns, history = advantages + decisions.values, []
        if self.normalize_advantage and len(rows) > 1:
            spread, mean = torch.std_mean(advantages[rows])
            advantages = (advantages - mean) / (spread + 1e-8)
        parameters = list(self.policy.parameters())
        for minibatch in (m for _ in range(self.n_epochs) for m in self._minibatches(rows)):
            loss, figures = self._loss(decisions, minibatch, advantages, returns)
            history.append(figures | {"loss": loss.detach()})
            if self.target_kl is not None and figures["approx_kl"] > 1.5 * self.target_kl:
                break
            self.policy.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm, foreach=True)
            self.policy.optimizer.step()
        self._n_updates += self.n_epochs
        for name in history[0]:
            self.logger.record(
                f"train/{name}", torch.stack([h[name] for h in history]).mean().item()
            )
        fit = explained_variance(*(x[rows].cpu().numpy() for x in (decisions.values, returns)))
        self.logger.record("train/explained_variance", fit)
        for name in ("clip_range", "clip_range_vf"):
            if schedule := getattr(self, name):
                self.logger.record(f"train/{name}", schedule(self._current_progress_remaining))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _minibatches(self, rows: Tensor) -> tuple[Tensor, ...]:
        shuffled = rows[torch.randperm(len(rows), device=rows.device)]
        return shuffled.tensor_split(max(round(len(rows) / (self.batch_size or len(rows))), 1))

    def _loss(
        self, decisions: Decisions, rows: Tensor, advantages: Tensor, returns: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        old, remaining = decisions.take(rows), self._current_progress_remaining
        new = self._network.evaluate_actions(old.observations, old.actions, old.masks)
        values, log_probs, entropies = (column.flatten() for column in new)
        log_ratios = log_probs - old.log_probs
        ratios, gains = log_ratios.exp(), advantages[rows]
        clip = self.clip_range(remaining)  # type: ignore[operator]
        policy_loss = -torch.min(gains * ratios, gains * ratios.clamp(1 - clip, 1 + clip)).mean()
        if self.clip_range_vf is not None:
            reach = self.clip_range_vf(remaining)  # type: ignore[operator]
            values = old.values + (values - old.values).clamp(-reach, reach)
        value_loss = torch.nn.functional.mse_loss(values, returns[rows])
        entropy = entropies.mean()
        share = self.final_ent_share + (1 - self.final_ent_share) * remaining
        loss = policy_loss + self.vf_coef * value_loss - share * self.ent_coef * entropy
        with torch.no_grad():
            figures = {
                "policy_gradient_loss": policy_loss.detach(),
                "value_loss": value_loss.detach(),
                "entropy_loss": -entropy,
                "approx_kl": (ratios - 1 - log_ratios).mean(),
                "clip_fraction": ((ratios - 1).abs() > clip).float().mean(),
            }
        return self._with_penalty(loss, ratios, log_ratios), figures

    def _with_penalty(self, loss: Tensor, ratios: Tensor, log_ratios: Tensor) -> Tensor:
        """For subclasses. The ratios are of the new policy's probabilities to the rollout's."""
        return loss
