"""rl-zoo3's `train` and `enjoy`, with our agents and envs. Usage: zoo.py train|enjoy [their arguments]"""

import sys

import rl_zoo3
from rl_zoo3.enjoy import enjoy
from rl_zoo3.train import train

from rl_agents import QLearning, Sarsa

if __name__ == "__main__":
    rl_zoo3.ALGOS.update({"q-learning": QLearning, "sarsa": Sarsa})
    {"train": train, "enjoy": enjoy}[sys.argv.pop(1)]()
