LectureMaze-v0:
  policy: MlpPolicy
  n_timesteps: 20000
  learning_rate: 0.2
  exploration_fraction: 0.5
