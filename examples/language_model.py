"""Grade a small language model at solitaire Qwixx: language_model.py [GAMES]

It needs `pip install torch transformers`, and downloads about 1 GB.
"""

import sys

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import dicegym

MODEL, GAMES = "google/flan-t5-base", int(sys.argv[1]) if len(sys.argv) > 1 else 4
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForSeq2SeqLM.from_pretrained(MODEL)


def ask(prompt):
    tokens = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=12)
    return tokenizer.decode(tokens[0], skip_special_tokens=True)


agent = dicegym.TextAgent(ask, "qwixx", num_players=1, retries=1)
grade = dicegym.grade("qwixx", agent, games=GAMES, seed=2026)
low, high = grade.regret_ci
print(f"Regret: {grade.regret:.1f} [{low:.1f}, {high:.1f}] of {grade.optimum:.1f} points a game")
print(grade.replies)
for blunder in grade.blunders:
    print(f"{blunder.cost:.1f} points lost by {blunder.played}, not {blunder.best}")
print(f"\n{agent.transcript[-1].prompt}\n\nReply: {agent.transcript[-1].reply}")
