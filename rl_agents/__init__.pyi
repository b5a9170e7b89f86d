from . import planning as planning
from .adapters import Greedy as Greedy
from .algorithms.bandits.thompson_sampling import ThompsonSampling as ThompsonSampling
from .algorithms.bandits.ucb import UCB as UCB
from .algorithms.deep.fast_dqn import FastDQN as FastDQN
from .algorithms.deep.fast_ppo import FastPPO as FastPPO
from .algorithms.linear.fitted_q_iteration import FittedQIteration as FittedQIteration
from .algorithms.linear.gradient_td import GradientTD as GradientTD
from .algorithms.linear.linear_q_learning import LinearQLearning as LinearQLearning
from .algorithms.linear.linear_td import LinearTD as LinearTD
from .algorithms.linear.lstd import LSTD as LSTD
from .algorithms.model_based.dyna_q import DynaQ as DynaQ
from .algorithms.model_based.mcts import MCTS as MCTS
from .algorithms.model_based.planner import Planner as Planner
from .algorithms.model_based.prioritised_sweeping import PrioritisedSweeping as PrioritisedSweeping
from .algorithms.optimistic.optimistic_q_learning import OptimisticQLearning as OptimisticQLearning
from .algorithms.optimistic.psrl import PSRL as PSRL
from .algorithms.optimistic.r_max import RMax as RMax
from .algorithms.optimistic.ucbvi import UCBVI as UCBVI
from .algorithms.optimistic.ucrl2 import UCRL2 as UCRL2
from .algorithms.policy_gradient.actor_critic import ActorCritic as ActorCritic
from .algorithms.policy_gradient.reinforce import Reinforce as Reinforce
from .algorithms.prediction.monte_carlo import MonteCarlo as MonteCarlo
from .algorithms.prediction.td0 import TD0 as TD0
from .algorithms.prediction.td_lambda import TDLambda as TDLambda
from .algorithms.random_agent import RandomAgent as RandomAgent
from .algorithms.tabular.base import TabularAgent as TabularAgent
from .algorithms.tabular.differential_q_learning import DifferentialQLearning as DifferentialQLearning
from .algorithms.tabular.double_q_learning import DoubleQLearning as DoubleQLearning
from .algorithms.tabular.expected_sarsa import ExpectedSarsa as ExpectedSarsa
from .algorithms.tabular.monte_carlo_control import MonteCarloControl as MonteCarloControl
from .algorithms.tabular.q_learning import QLearning as QLearning
from .algorithms.tabular.replay_q_learning import ReplayQLearning as ReplayQLearning
from .algorithms.tabular.rules import make_agent as make_agent
from .algorithms.tabular.sarsa import Sarsa as Sarsa
from .algorithms.tabular.sarsa_lambda import SarsaLambda as SarsaLambda
from .checking import AgentCheck as AgentCheck, check_agent as check_agent, probe_env as probe_env
from .core.features import Discretiser as Discretiser, TileCoder as TileCoder
from .core.schedules import Constant as Constant, Halving as Halving, Linear as Linear, RobbinsMonro as RobbinsMonro
from .core.search import Between as Between, OneOf as OneOf, Parts as Parts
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
from .evaluation.regret import RecordRegret as RecordRegret
from .experiments.comparison import (
    RunsFailed as RunsFailed,
    Tuning as Tuning,
    compare as compare,
    compare_file as compare_file,
    tune as tune,
)
from .experiments.presets import preset as preset
from .experiments.results import Results as Results, load_results as load_results
from .jit.structs import Struct as Struct
from .offline.collection import collect as collect
from .offline.dataset import Dataset as Dataset
from .offline.value_estimates import (
    PoorEstimate as PoorEstimate,
    ValueEstimate as ValueEstimate,
    estimate_value as estimate_value,
)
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
from .training.steps import Diverged as Diverged, Step as Step, Transition as Transition
