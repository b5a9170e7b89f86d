import gc
import os
import signal

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would inherit "ignore"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The tests keep the cores busy, so a second worker would only add its start. Tests of several workers ask for them.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
gc.set_threshold(100_000)  # by default, torch's and numba's millions of objects are scanned again and again

# Deadlines are off because the first call of a kernel compiles it.
quick = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", quick, max_examples=100)
settings.register_profile("thorough", quick, max_examples=3_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
