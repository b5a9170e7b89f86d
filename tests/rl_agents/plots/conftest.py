import pytest
from matplotlib import pyplot as plt


@pytest.fixture(autouse=True)
def drawn_and_closed():
    """The last figure is drawn, since some faults only show then."""
    yield
    for number in plt.get_fignums()[-1:]:
        plt.figure(number).canvas.draw()
    plt.close("all")
