"""Train a small chat model on exact rewards for each move of solitaire Qwixx, with TRL's GRPO.

    python examples/trl_grpo.py [STEPS] [TEST_POSITIONS]

It needs `pip install trl`, and downloads about 300 MB. The model is saved in runs/trl-grpo.
"""

import os
import sys

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL obeys this setting too.

import numpy as np
import torch
from datasets import Dataset
from scipy import stats
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import dicegym

MODEL, LONGEST_REPLY = "HuggingFaceTB/SmolLM2-135M-Instruct", 7
# A model this small learns the format from examples, and not from a request.
EXAMPLES = [
    {"role": "system", "content": "Choose a move."},
    {"role": "user", "content": "green 11\npass"},
    {"role": "assistant", "content": "Move: green 11"},
    {"role": "user", "content": "red 9, skips 7\npass"},
    {"role": "assistant", "content": "Move: pass"},
]


def as_chat(row):
    """Show only the legal moves, so that a prompt has about 100 tokens and not 550.

    On a GPU, use `row["prompt"]` as the content, so that the model sees the rules and its sheet.
    """
    return {"prompt": [*EXAMPLES, {"role": "user", "content": "\n".join(row["moves"])}]}


def is_kept(row):
    """Drop most rows in which passing costs little, or the model would soon do nothing but pass."""
    return row["rewards"][-1] < -4 or row["episode"] % 5 == 0


def greedy_replies(model, tokenizer, chats):
    replies = []
    for start in range(0, len(chats), 16):
        inputs = tokenizer.apply_chat_template(
            chats[start : start + 16], add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(model.device)
        with torch.autocast(model.device.type, torch.bfloat16):
            tokens = model.eval().generate(**inputs, max_new_tokens=LONGEST_REPLY, do_sample=False)
        new_tokens = tokens[:, inputs["input_ids"].shape[1] :]
        replies += tokenizer.batch_decode(new_tokens, skip_special_tokens=True)
    return replies


def with_interval(values):
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.2f} [{values.mean() - margin:.2f}, {values.mean() + margin:.2f}]"


def evaluate(name, replies, text, test):
    """Print a line about these replies to the test rows, and return the regret of each."""
    regrets = -np.array(text.reward(replies, **test[:]))
    actions = [*map(text.read, replies, test["observation"], test["mask"])]
    legal = np.array([action is not None for action in actions])
    passes = np.mean([action == len(test[0]["mask"]) - 1 for action in actions])
    print(
        f"{name}: regret {with_interval(regrets)}, legal {legal.mean():.1%}, "
        f"best {np.mean(regrets == 0):.1%}, pass {passes:.1%}",
        flush=True,
    )
    return regrets


def main(steps=75, test_positions=500):
    text = dicegym.make_text_game("qwixx", num_players=1)
    train = Dataset.from_list(text.dataset(10_000, seed=0)).filter(is_kept).map(as_chat)
    # A game has about 40 decisions. Keeping every 60th makes the test rows nearly independent.
    test = Dataset.from_list(text.dataset(60 * test_positions, seed=1)[::60]).map(as_chat)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="bfloat16")
    # To save time, train only the last third of the layers. They need float32, since small updates
    # would be rounded away in bfloat16.
    model.requires_grad_(False).model.layers[-10:].float().requires_grad_(True)

    print(f"Regret in points a move on {len(test)} held-out positions, with 95% intervals")
    print(f"random: regret {with_interval(-np.array([*map(np.mean, test['rewards'])]))}")
    passing = evaluate("always pass", ["pass"] * len(test), text, test)
    before = evaluate("before", greedy_replies(model, tokenizer, test[:]["prompt"]), text, test)

    config = GRPOConfig(
        output_dir="runs/trl-grpo",
        max_steps=steps,
        per_device_train_batch_size=16,
        num_generations=4,
        max_completion_length=LONGEST_REPLY,
        learning_rate=5e-5,
        scale_rewards="none",
        # This bonus keeps the model trying other moves. It is in points, like the rewards, so a
        # much larger one would make random tokens pay better than a legal move.
        entropy_coef=0.2,
        bf16=True,
        activation_checkpointing=False,
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        model,
        reward_funcs=text.reward,
        args=config,
        train_dataset=train,
        processing_class=tokenizer,
    )
    trainer.train()
    trainer.save_model()

    after = evaluate("after", greedy_replies(model, tokenizer, test[:]["prompt"]), text, test)
    print(f"after minus before, paired: {with_interval(after - before)}")
    print(f"after minus always pass, paired: {with_interval(after - passing)}")
    return trainer


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
