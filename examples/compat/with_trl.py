"""Runs a few steps of examples/trl_grpo.py, and one GRPO step on unchanged rows of a dataset."""

import contextlib
import runpy
import tempfile
from pathlib import Path

example = runpy.run_path(str(Path(__file__).parents[1] / "trl_grpo.py"))  # It turns telemetry off.

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import dicegym

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    trainer = example["main"](steps=2, test_positions=8)
    logged = [line for line in trainer.state.log_history if "rewards/reward/mean" in line]
    assert logged[-1]["rewards/reward/mean"] < 0 < logged[-1]["rewards/reward/std"]
    assert any(state["exp_avg"].any() for state in trainer.optimizer.state.values())

    # Plain prompts get plain completions. Rows of different rules can share a dataset.
    texts = [dicegym.make_text_game("qwixx", num_players=players) for players in (1, 2)]
    dataset = Dataset.from_list([row for text in texts for row in text.dataset(1)])
    config = GRPOConfig(
        max_steps=1,
        per_device_train_batch_size=4,
        num_generations=2,
        max_completion_length=2,
        activation_checkpointing=False,
        use_cpu=trainer.args.use_cpu,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        trainer.model, reward_funcs=texts[0].reward, args=config, train_dataset=dataset
    )
    trainer.train()
    assert trainer.state.log_history[0]["rewards/reward/mean"] < 0
