from . import planning as planning
from .adapters import Greedy as Greedy
from .algorithms.actor_critic import ActorCritic as ActorCritic
from .algorithms.differential_q_learning import DifferentialQLearning as DifferentialQLearning
from .algorithms.double_q_learning import DoubleQLearning as DoubleQLearning
from .algorithms.dyna_q import DynaQ as DynaQ
from .algorithms.expected_sarsa import ExpectedSarsa as ExpectedSarsa
from .algorithms.fast_dqn import FastDQN as FastDQN
from .algorithms.fast_ppo import FastPPO as FastPPO
from .algorithms.fitted_q_iteration import FittedQIteration as FittedQIteration
from .algorithms.gradient_td import GradientTD as GradientTD
from .algorithms.linear_q_learning import LinearQLearning as LinearQLearning
from .algorithms.linear_td import LinearTD as LinearTD
from .algorithms.lstd import LSTD as LSTD
from .algorithms.mcts import MCTS as MCTS
from .algorithms.monte_carlo import MonteCarlo as MonteCarlo
from .algorithms.monte_carlo_control import MonteCarloControl as MonteCarloControl
from .algorithms.optimistic_q_learning import OptimisticQLearning as OptimisticQLearning
from .algorithms.planner import Planner as Planner
from .algorithms.prioritised_sweeping import PrioritisedSweeping as PrioritisedSweeping
from .algorithms.psrl import PSRL as PSRL
from .algorithms.q_learning import QLearning as QLearning
from .algorithms.r_max import RMax as RMax
from .algorithms.random_agent import RandomAgent as RandomAgent
from .algorithms.reinforce import Reinforce as Reinforce
from .algorithms.replay_q_learning import ReplayQLearning as ReplayQLearning
from .algorithms.rules import make_agent as make_agent
from .algorithms.sarsa import Sarsa as Sarsa
from .algorithms.sarsa_lambda import SarsaLambda as SarsaLambda
from .algorithms.td0 import TD0 as TD0
from .algorithms.td_lambda import TDLambda as TDLambda
from .algorithms.thompson_sampling import ThompsonSampling as ThompsonSampling
from .algorithms.ucb import UCB as UCB
from .algorithms.ucbvi import UCBVI as UCBVI
from .algorithms.ucrl2 import UCRL2 as UCRL2
from .checking import AgentCheck as AgentCheck, check_agent as check_agent, probe_env as probe_env
from .core.features import Discretiser as Discretiser, TileCoder as TileCoder
from .core.schedules import Constant as Constant, Halving as Halving, Linear as Linear, RobbinsMonro as RobbinsMonro
from .core.search import Between as Between, OneOf as OneOf, Parts as Parts
from .core.structs import Struct as Struct
from .evaluation import (
    Diagnosis as Diagnosis,
    SampledScore as SampledScore,
    Score as Score,
    diagnose as diagnose,
    evaluate as evaluate,
    policy_of as policy_of,
    q_values_of as q_values_of,
)
from .evaluation.linear_values import best_fit as best_fit, td_fixed_point as td_fixed_point
from .evaluation.logged.collecting import collect as collect
from .evaluation.logged.dataset import Dataset as Dataset
from .evaluation.logged.estimating import (
    PoorEstimate as PoorEstimate,
    ValueEstimate as ValueEstimate,
    estimate_value as estimate_value,
)
from .evaluation.regret import RecordRegret as RecordRegret
from .experiments.comparing import (
    RunsFailed as RunsFailed,
    Tuning as Tuning,
    compare as compare,
    compare_file as compare_file,
    tune as tune,
)
from .experiments.presets import preset as preset
from .experiments.results import Results as Results, load_results as load_results
from .planning import (
    Average as Average,
    Discounted as Discounted,
    FiniteHorizon as FiniteHorizon,
    Objective as Objective,
    PlanningError as PlanningError,
    Solution as Solution,
    Total as Total,
    hardness as hardness,
    policy_values as policy_values,
    solve as solve,
)
from .planning.gradients import gradient_ascent as gradient_ascent, policy_gradient as policy_gradient
from .sb3 import ExactEvalCallback as ExactEvalCallback
from .training.agent import Agent as Agent
from .training.algorithm import Diverged as Diverged, Step as Step, Transition as Transition
from .training.tabular import TabularAgent as TabularAgent
