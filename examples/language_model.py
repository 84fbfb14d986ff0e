"""Grade a small chat model at solitaire Qwixx: language_model.py [GAMES]

It needs `pip install torch transformers`, and downloads about 300 MB.
"""

import os
import sys

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from transformers import AutoModelForCausalLM, AutoTokenizer

import dicegym

MODEL, GAMES = "HuggingFaceTB/SmolLM2-135M-Instruct", int(sys.argv[1]) if len(sys.argv) > 1 else 4
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
# A model this small learns the format from examples, and not from the request.
EXAMPLES = [
    {"role": "user", "content": "Legal moves:\n- green 11, skips 1\n- pass\n\nChoose a move."},
    {"role": "assistant", "content": "Move: green 11"},
    {"role": "user", "content": "Legal moves:\n- yellow 9, skips 7\n- pass\n\nChoose a move."},
    {"role": "assistant", "content": "Move: pass"},
]


def ask(prompt):
    chat = [*EXAMPLES, {"role": "user", "content": prompt}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=12, do_sample=False)
    return tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


agent = dicegym.TextAgent(ask, "qwixx", num_players=1, retries=1)
grade = dicegym.grade("qwixx", agent, games=GAMES, seed=2026)
low, high = grade.regret_ci
print(f"Regret: {grade.regret:.1f} [{low:.1f}, {high:.1f}] of {grade.optimum:.1f} points a game")
print(grade.replies)
for blunder in grade.blunders:
    print(f"{blunder.cost:.1f} points lost by {blunder.played}, not {blunder.best}")
print(f"\n{agent.transcript[-1].prompt}\n\nReply: {agent.transcript[-1].reply}")
