"""Say where in a user's input an error arose."""

import contextlib
from collections.abc import Iterator

import gymnasium as gym


@contextlib.contextmanager
def error_prefix(place: str) -> Iterator[None]:
    """Put `place` before the message of any error in the block. All but an `ImportError` become a `ValueError`."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{place}: {error}") from error
    except Exception as error:  # other people's envs and agents raise anything
        message = str(error).partition(" was raised from the environment creator")[0]
        is_clear = message and isinstance(error, ValueError | TypeError | AssertionError | OSError | gym.error.Error)
        raise ValueError(f"{place}: {message if is_clear else f'{type(error).__name__}: {message}'}") from error
