import gymnasium as gym
import pytest

from rl_envs import ModelError, get_mdp

CLEAN = "S.#G\n.H.S\nreward step -1\n"


def model(text):
    return get_mdp(gym.make("GridWorld-v0", map=text))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.lower(),
        CLEAN.replace("-1", "-2/2  # a step costs 1"),
        CLEAN.upper().strip(),
        "\n\n    S.#G  \n\t.H.S\n\n  reward  step -1 \n\n",
        "S . # G\n. H . S\nreward step -1",
        "S,.,#,G\nF, H, F, S\nreward step -1",
    ],
)
def test_a_map_as_people_save_it(text, tmp_path):
    (tmp_path / "map.txt").write_bytes(text.encode())
    assert get_mdp(gym.make("GridWorld-v0", map_file=tmp_path / "map.txt")).digest == model(CLEAN).digest
    assert model(text).digest == model(CLEAN).digest
    assert model(text).start[[0, 7]].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nS..\n.G\n", "line 3, column 3: this row has 2 cells"),
        ("S.\n  .x", "line 2, column 4: unknown letter 'x'"),
        ("..\n.G", "no start.*line 1"),
        ("S,,G", "line 1, column 3: an empty cell"),
        ("SG\nwall 0,5 up", "line 2: cell .* is off the map"),
        ("SG\nslip 2", "line 2: slip"),
        ("SG\nreward step 0,5", "line 2: expected"),
        ("SG\nmove 0,0 up to 0,1 chance 0.5", "line 2: .* sum to 0.5"),
        ("", "empty"),
    ],
)
def test_a_mistake_is_located(text, message):
    with pytest.raises(ModelError, match=message):
        model(text)


def test_the_lecture_maze_can_be_written_as_a_map():
    text = """
        ...
        ...
        ..S
        wall 0,1 down
        wall 0,2 down
        exit 0,2 right
        move 1,0 up to 0,0 chance 0.7
        move 1,0 up to 1,0 chance 0.2
        move 1,0 up to 1,1 chance 0.1
    """
    assert model(text).digest == get_mdp("LectureMaze-v0").digest


def test_slip_and_rewards_apply_per_cell():
    mdp = model("S.G\nslip 0,1 0.5\nreward 0,1 3\nreward bump -2")
    assert [outcome for outcome in mdp.outcomes(0, 2) if outcome[0]] == [(1, 1, 3, False)]
    assert mdp.outcomes(1, 2) == [(0.25, 1, -2, False), (0.5, 2, 1, True), (0.25, 1, -2, False)]


def test_spaces_are_not_taken_for_floor():
    with pytest.raises(ValueError, match="line 1: no start reaches a goal. Spaces are not cells"):
        gym.make("GridWorld-v0", map="S #\n# G")
