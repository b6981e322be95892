"""Perfect experts for Gymnasium's small grid worlds."""

import gymnasium as gym
import numpy as np

NAMES = ("Taxi-v4", "FrozenLake-v1", "CliffWalking-v1")


def make(name):
    """The env with a time limit, which CliffWalking lacks."""
    return gym.make(name, max_episode_steps=gym.spec(name).max_episode_steps or 100)


def best_actions(name, discount=0.99):
    """The best action in each state, by value iteration."""
    game = gym.make(name).unwrapped
    states, actions = game.observation_space.n, game.action_space.n
    rewards, onward = np.zeros((states, actions)), np.zeros((states, actions, states))
    for state, action in np.ndindex(states, actions):
        for chance, next_state, reward, ended in game.P[state][action]:
            rewards[state, action] += chance * reward
            onward[state, action, next_state] += 0 if ended else chance
    values = np.zeros(states)
    for _ in range(200):
        action_values = rewards + discount * (onward.reshape(-1, states) @ values).reshape(states, actions)
        values = action_values.max(1)
    return action_values.argmax(1)
