import os
import re
import select
import subprocess
import sys
import time

import gymnasium as gym
import pytest
from gymnasium.spaces import MultiDiscrete

from rl_agents.cli.moves import Keys
from rl_agents.cli.words import ActionWords
from rl_envs import MDP, get_mdp
from tests.helpers import command

MAZE = "play LectureMaze-v0 --gamma 0.9 --option is_slippery=false"
LEFT, DOWN, RIGHT, UP = "\x1b[D", "\x1b[B", "\x1b[C", "\x1b[A"


@pytest.fixture
def play(run, monkeypatch, tmp_path):
    def play(line, moves):
        (tmp_path / "moves").write_bytes(moves.encode())
        with (tmp_path / "moves").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return run(line)

    return play


def figures(pattern, output):
    return [float(each) for each in re.findall(pattern + r" (-?\d+(?:\.\d+)?(?:e-\d+)?)", output)]


def test_a_detour_on_the_board_costs_what_the_lecture_says():
    moves = "right left\nup, right\nright\nleft\n"
    done = subprocess.run(
        command("play", "LectureBoard-v0", "--gamma=0.9"), input=moves, capture_output=True, text=True
    )
    assert figures("cost", done.stdout) == pytest.approx([0, 90 - 72.9, 0, 0, 0])
    assert "Move 1: right. Reward 0, cost 0. Best: any, since all tie." in done.stdout
    assert "The episode ended after 5 moves (4 optimal).\nReturn: 100 " in done.stdout
    assert figures("Total regret:", done.stdout) == pytest.approx([17.1])
    assert figures(", regret", done.stdout) == pytest.approx([81 - 100 * 0.9**4])  # V* less the discounted return
    assert (done.returncode, done.stderr) == (0, "The input from 'left' in line 4 on was not played.\n")


@pytest.mark.parametrize(
    "moves",
    [
        "\ufeffLEFT\r\n\r\nLeft\r\nup, up\r\nright right right",
        "[0, 0, 3, 3, 2, 2, 2]",
        "←←↑↑→→→",
        "l l north u east > r q",
        LEFT * 2 + UP * 2 + RIGHT * 3,
    ],
)
def test_the_ways_to_write_moves(play, moves):
    status, output = play(MAZE, moves)
    assert "Move 1: left. Reward 0, cost 0. Best: left or up." in output
    assert (status, figures("cost", output), figures("Discounted: return", output)) == (0, [0] * 7, [0.531441])


def test_a_composite_move_is_a_line_of_components(play):
    mdp = MDP.from_table([[[(1.0, 0, reward, False)] for reward in range(6)]])
    mdp.replace(action_space=MultiDiscrete([2, 3], start=[1, 0])).save("model")
    status, output = play("play Tabular-v0 --option mdp=model", "1 2\n\n[2, 0]\n(2,1)\n4")
    assert figures("Reward", output) == [2, 3, 4]
    assert "Move 1: [1, 2]. Reward 2, cost 3. Best: [2, 2]." in output
    assert "unknown action '4'. Choose from: [1, 0], [1, 1]" in status


def test_bad_moves_are_errors_after_the_totals(play):
    status, output = play(MAZE, "left\nup lfet\x1b[2J")
    assert (
        status.startswith("error: line 2, move 3: unknown action 'lfet") and "0 left, 1 down, 2 right, 3 up" in status
    )
    assert "\x1b" not in status and "after 2 moves" in output
    assert "left is not available here. Choose from: 2 right, 3 up" in play("play LectureBoard-v0", "left")[0]


def test_the_ways_to_stop(play):
    assert "You quit after 1 move" in play(MAZE, "up Q up")[1]
    assert "The input ended after 0 moves" in play(MAZE, "")[1]
    output = play(MAZE, "down " * 200)[1]
    assert "The time limit was reached after 100 moves" in output
    assert figures("Total regret:", output) == pytest.approx([100 * (0.9**6 - 0.9**7)], rel=1e-5)
    assert "cut off after 10,000 moves" in play("play tests.simulators:Shop --option room=2", "0 " * 11_000)[1]


def test_gamma_1(play):
    output = play("play LectureLabyrinth-v0 --gamma 1", "right down")[1]
    assert figures("cost", output) == [0, 2] and "Discounted" not in output
    output = play("play LectureMaze-v0 --gamma 1", "down")[1]
    assert "any, since all tie" in output and "V* of the last state is 1" in output


def test_a_seed_gives_gymnasiums_own_episode(play):
    env = gym.make("FrozenLake-v1")
    env.reset(seed=3)
    states = [0, *(env.step(3)[0] for _ in range(8))]
    assert figures("are in state", play("play FrozenLake-v1 --seed 3", "up " * 8)[1]) == states


def test_states_that_look_alike_are_not_given_away(play):
    output = play("play ShortCorridor-v0 --gamma 1", "right right right left right")[1]
    assert figures("cost", output) == [0, 2, 0, 0, 0]
    assert "look alike" in output and "in state" not in output
    assert "dealer: " in play("play ExactBlackjack-v0", "stick")[1]


def test_names_with_spaces_and_names_that_are_numbers(play, tmp_path):
    rows = "a,2,b,1,0\na,1,end,1,1\nb,Go on,end,1,8\nb,quit,end,1,0\n"
    (tmp_path / "walk.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    assert figures("cost", play("play walk.csv --gamma 0.5", "2 go on")[1]) == [0, 0]
    assert figures("cost", play("play walk.csv --gamma 0.5", "2 quit")[1]) == [0, 8]
    assert figures("cost", play("play walk.csv --gamma 0.5", "1")[1]) == [3]


def test_a_large_grid_and_the_taxi_fit_the_screen(play):
    output = play("play ExactFrozenLakeRandom-v0 --option size=21", "")[1]
    picture = [line for line in output.splitlines() if line[:1] in ("+", "|")]
    assert len(picture) <= 22 and max(map(len, picture)) <= 80 and "of 21 by 21" in output
    assert "Move 1: north" in play("play Taxi-v4", UP)[1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no pseudo-terminals")
@pytest.mark.parametrize(("key", "ending"), [("q", "You quit"), ("\x03", "was stopped"), ("\x04", "input ended")])
def test_in_a_terminal(key, ending):
    import termios

    ours, theirs = os.openpty()
    game = subprocess.Popen(command(*MAZE.split()), stdin=theirs, stdout=theirs, stderr=theirs)

    def press(keys, expected):
        deadline, output = time.monotonic() + 60, ""
        while termios.tcgetattr(theirs)[3] & termios.ICANON:  # until it waits for a key
            assert time.monotonic() < deadline
            time.sleep(0.02)
        os.write(ours, keys.encode())
        while expected not in output:
            assert select.select([ours], [], [], 60)[0], output
            output += os.read(ours, 4096).decode()
        time.sleep(0.1)

    try:
        press(LEFT, "Move 1: left. Reward 0, cost 0.")
        press("1", "Move 2: down")
        press("jump\r", "unknown action 'jump'")
        press("upp\x7f\r", "Move 3: up")
        press(key, f"{ending} after 3 moves (2 optimal)")
        assert (game.wait(60) == 0) == (key != "\x03")
        assert termios.tcgetattr(theirs)[3] & termios.ECHO
    finally:
        game.kill()
        os.close(ours), os.close(theirs)


@pytest.mark.parametrize(("typed", "played"), [("+2", "move +2"), ("-2", "move -2"), ("0", "move +0")])
def test_a_signed_number_is_the_car_rentals_move(play, typed, played):
    assert f"Move 1: {played}." in str(play("play CarRental-v0 --gamma 0.9 --seed 0", typed))


def test_digits_wait_for_enter_where_some_actions_have_two(monkeypatch):
    presses = iter(["9", "9", "\r"])
    monkeypatch.setattr("typer.getchar", lambda: next(presses, ""))
    assert list(Keys(ActionWords(get_mdp("Gambler-v0"), by_number=False))) == ["99"]
