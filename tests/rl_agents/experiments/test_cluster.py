import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

from rl_agents import compare, load_results
from tests.helpers import command, quick_compare, scores, wait_until


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "map.txt").write_text("S..\n.H.\n..G\nslip 0.4")
    flags = ["--env", "GridWorld-v0", "--option", "map_file=map.txt", "--agent", "sarsa", "--set", "compiled=false"]
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", processes=True) as cluster:
        address = cluster.scheduler_address
        start = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host=127.0.0.1", "--no-nanny"]
        start += ["--nthreads=1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        processes = [subprocess.Popen(start, cwd=tmp_path) for _ in range(2)]  # they cannot see the map
        try:
            with Client(address) as client:
                client.wait_for_workers(2, timeout=120)
                run = subprocess.Popen(
                    command("compare", *flags, "--seeds=12", "--checkpoints=2", "--scheduler", address), cwd=home
                )
                processes.append(run)
                wait_until(lambda: list(home.glob("results/runs/*/seed-?.zip")))
                assert all(client.processing().values())
            processes[0].kill()
            assert run.wait(120) == 0
        finally:
            for process in processes:
                process.kill()
                process.wait()
    env = {"id": "GridWorld-v0", "options": {"map_file": home / "map.txt"}}
    assert scores(load_results(home / "results")) == scores(quick_compare(env, "sarsa", seeds=12))


@pytest.mark.slow
def test_tuning_and_batches_of_fast_agents_on_dask():
    options = {"seeds": 32, "total_timesteps": 600, "checkpoints": 2, "tune": 2}
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        results = compare("LectureMaze-v0", ["fast-dqn", "fast-ppo"], scheduler=cluster.scheduler_address, **options)
    assert scores(results) == scores(quick_compare("LectureMaze-v0", ["fast-dqn", "fast-ppo"], **options))
