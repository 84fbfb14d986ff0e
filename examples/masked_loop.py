"""A PettingZoo AEC loop that respects the action mask."""

from dicegym.envs import qwixx_v0

env = qwixx_v0.env(num_players=3, render_mode="ansi")
env.reset(seed=0)
for agent in env.agent_iter():
    observation, reward, terminated, truncated, info = env.last()
    if terminated or truncated:
        print(f"{agent} scored {info['score']}, for a reward of {reward:+.1f}")
        env.step(None)
    else:
        env.step(env.action_space(agent).sample(observation["action_mask"]))
print(env.render())
