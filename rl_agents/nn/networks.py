"""A multilayer perceptron, its gradients and Adam, in float32.

An observation comes as a code: its numbers in a row. Each column is one input or, for a `Discrete` part, says which of
several one-hot inputs is 1. A minibatch from a small problem holds the same observations many times, so only the
distinct ones pass through the network, with their gradients summed.
"""

import itertools
import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rl_agents.jit.decorators import inlined, vectorised
from rl_agents.jit.structs import Struct
from rl_agents.nn.matrices import aligned_zeros, matrix, product, transposed

F = np.float32
FIRST_INPUT, IS_ONE_HOT = range(2)  # what `columns` says of each column
MAX_DIRECT = 65_536
TINY = F(1e-30)  # smaller averages become 0, since subnormal numbers are slow
# tanh(x) = x P(x^2) / Q(x^2) to within 4e-7, with Eigen's coefficients. The C library's is not vectorised.
P = tuple(map(F, (-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-8)))
P += tuple(map(F, (1.48572235717979e-5, 6.37261928875436e-4, 4.89352455891786e-3)))
Q = tuple(map(F, (1.19825839466702e-6, 1.18534705686654e-4, 2.26843463243900e-3, 4.89352518554385e-3)))


class DistinctInputs(Struct):
    """A hash table that gives each distinct code a row. It has room for `capacity` of the `possible` ones."""

    def __init__(self, width: int, capacity: int, possible: float) -> None:
        self.holds_all, capacity = possible <= capacity, int(min(capacity, possible))
        self.codes, self.count = np.zeros((capacity, width), F), np.zeros(1, np.int64)
        self.is_direct = width == 1 and possible <= MAX_DIRECT  # then a code is its own place in the table
        self.bits = capacity.bit_length() + 2  # so the table is never more than a quarter full
        self.table = np.full(int(possible) if self.is_direct else 1 << self.bits, -1, np.int32)
        self.places = np.zeros(capacity, np.int32)

    def row(self, code: np.ndarray) -> int:
        place = int(code[0]) if self.is_direct else _place(code, self.codes, self.table, self.bits)
        if self.table[place] < 0:
            new = self.count[0]
            for column in range(len(code)):
                self.codes[new, column] = code[column]
            self.table[place], self.places[new], self.count[0] = new, place, new + 1
        return np.int64(self.table[place])  # type: ignore[return-value]

    def has_room(self, more: int) -> bool:
        return self.holds_all or self.count[0] + more <= len(self.codes)

    def clear(self) -> None:
        for row in range(self.count[0]):
            self.table[self.places[row]] = -1
        self.count[0] = 0


class Network(Struct):
    """Layers of these `sizes`, from the inputs to the outputs, with ReLU or tanh between them.

    It caches its activations for the first rows of a `DistinctInputs`. Clear the cache when either of the two changes.
    """

    not_saved = ("activations", "cached_rows", "clearings", "_checked")

    def __init__(self, sizes: list[int], is_tanh: bool, columns: np.ndarray, capacity: int) -> None:
        self.sizes, self.is_tanh, self.columns = np.array(sizes), is_tanh, columns
        self.parameters = aligned_zeros(sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes)))
        self.activations, self.cached_rows = aligned_zeros(capacity * sum(sizes[1:])), np.zeros(1, np.int64)
        self.clearings = np.zeros(1, np.int64)  # training may change the weights, and the user change them back
        self._checked: Any = -1, bytearray()

    def layers(self, flat: np.ndarray | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's (inputs, outputs) weights and its biases, in the parameters or an array like them."""
        flat = self.parameters if flat is None else flat
        return [_layer(flat, self.sizes, layer) for layer in range(len(self.sizes) - 1)]

    def init_uniform(self, rng: np.random.Generator) -> None:
        """As torch's `Linear` does."""
        for weights, biases in self.layers():
            bound = 1 / math.sqrt(len(weights))
            weights[:], biases[:] = rng.uniform(-bound, bound, weights.shape), rng.uniform(-bound, bound, biases.shape)

    def init_orthogonal(self, rng: np.random.Generator, last_gain: float) -> None:
        layers = self.layers()
        for (weights, _), gain in zip(layers, [math.sqrt(2)] * (len(layers) - 1) + [last_gain], strict=True):
            q, r = np.linalg.qr(rng.standard_normal(sorted(weights.shape, reverse=True)))
            q *= gain * np.sign(np.diag(r))
            weights[:] = q if q.shape == weights.shape else q.T

    def forward(self, distinct: DistinctInputs) -> np.ndarray:
        """The outputs, with a row for each of `distinct`'s."""
        first, last = self.cached_rows[0], distinct.count[0]
        if first < last:
            _forward(
                self.parameters, self.sizes, self.is_tanh, self.columns, distinct.codes, self.activations, first, last
            )
            self.cached_rows[0] = last
        return _block(self.activations, self.sizes, len(self.sizes) - 2, len(distinct.codes))

    def outputs_for(self, codes: np.ndarray) -> np.ndarray:
        """For Python. It leaves the cache as it is."""
        codes, activations = np.ascontiguousarray(codes, F), np.empty(len(codes) * self.sizes[1:].sum(), F)
        if len(codes):
            _forward(self.parameters, self.sizes, self.is_tanh, self.columns, codes, activations, 0, len(codes))
        return activations[len(activations) - len(codes) * self.sizes[-1] :].reshape(-1, self.sizes[-1])

    def clear_cache(self) -> None:
        self.cached_rows[0] = 0
        self.clearings[0] += 1

    def clear_cache_if_edited(self) -> None:
        """For Python, after the user's code. It may also clear needlessly, which changes no result."""
        clearings, parameters = self._checked
        if self.cached_rows[0] and not (clearings == self.clearings[0] and parameters == self.parameters.data):
            self.clear_cache()
            self._checked = self.clearings[0], bytearray(self.parameters.data)  # it compares as bytes, with no copy

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "parameters" and name in vars(self):  # a compiled loop that is under way holds this very array
            self.parameters[:] = value
        else:
            super().__setattr__(name, value)


class Adam(Struct):
    """The gradients of one network, and their running averages (Kingma and Ba, 2015)."""

    not_saved = ("gradients", "grad_activations")

    def __init__(self, network: Network, epsilon: float, betas: tuple[float, float]) -> None:
        self.gradients, self.mean, self.mean_square = (aligned_zeros(len(network.parameters)) for _ in range(3))
        self.grad_activations, self.steps = aligned_zeros(len(network.activations)), np.zeros(1, np.int64)
        self.epsilon, (self.beta_1, self.beta_2) = epsilon, betas

    def output_gradients(self, network: Network, distinct: DistinctInputs) -> np.ndarray:
        """Zeros, to which to add the loss's gradient with respect to each output."""
        grad_activations = _block(self.grad_activations, network.sizes, len(network.sizes) - 2, len(distinct.codes))
        for row in range(distinct.count[0]):
            for output in range(grad_activations.shape[1]):
                grad_activations[row, output] = 0
        return grad_activations

    def backward(self, network: Network, distinct: DistinctInputs) -> float:
        """Backpropagate the `output_gradients`. Returns the squared length of the parameters' gradient."""
        return _backward(
            network.parameters, network.sizes, network.is_tanh, network.columns, distinct.codes, network.activations,
            self.grad_activations, self.gradients, distinct.count[0],
        )  # fmt: skip

    def step(self, network: Network, learning_rate: float, scale: float) -> None:
        """Descend along `scale` times the gradients."""
        self.steps[0] += 1
        size = learning_rate / (1 - self.beta_1 ** float(self.steps[0]))
        root = math.sqrt(1 - self.beta_2 ** float(self.steps[0]))
        _adam(
            network.parameters, self.gradients, self.mean, self.mean_square,
            F(scale), F(size * root), F(self.epsilon * root), F(1 - self.beta_1), F(1 - self.beta_2),
        )  # fmt: skip
        network.clear_cache()


def clipping_scale(squared_length: float, max_length: float) -> float:
    """As in torch's `clip_grad_norm_`."""
    return min(max_length / (math.sqrt(squared_length) + 1e-6), 1.0)


@register_jitable(forceinline=True)
def _layer(flat: np.ndarray, sizes: np.ndarray, layer: int) -> tuple[np.ndarray, np.ndarray]:
    start = 0
    for earlier in range(layer):
        start += (sizes[earlier] + 1) * sizes[earlier + 1]
    end = start + sizes[layer] * sizes[layer + 1]
    return matrix(flat, start, sizes[layer], sizes[layer + 1]), flat[end : end + sizes[layer + 1]]


@register_jitable(forceinline=True)
def _block(flat: np.ndarray, sizes: np.ndarray, layer: int, capacity: int) -> np.ndarray:
    """The (capacity, outputs) numbers that belong to a layer."""
    start = 0
    for earlier in range(layer):
        start += capacity * sizes[earlier + 1]
    return matrix(flat, start, capacity, sizes[layer + 1])


@inlined
def _input(code: np.float32, column: np.ndarray) -> tuple[int, np.float32]:
    """(which input, its value)"""
    return (column[FIRST_INPUT] + int(code), F(1)) if column[IS_ONE_HOT] else (column[FIRST_INPUT], code)


@vectorised
def _forward(
    parameters: np.ndarray, sizes: np.ndarray, is_tanh: bool, columns: np.ndarray, codes: np.ndarray,
    activations: np.ndarray, first: int, last: int,
) -> None:  # fmt: skip
    """h_(l+1) = f(h_l W_l + b_l), with no f after the last layer."""
    for layer in range(len(sizes) - 1):
        weights, biases = _layer(parameters, sizes, layer)
        out = _block(activations, sizes, layer, len(codes))[first:last]
        if layer == 0:
            for row in range(len(out)):
                for unit in range(len(biases)):
                    out[row, unit] = biases[unit]
                for column in range(len(columns)):
                    at, value = _input(codes[first + row, column], columns[column])
                    for unit in range(len(biases) if value != 0 else 0):
                        out[row, unit] += value * weights[at, unit]
        else:
            product(_block(activations, sizes, layer - 1, len(codes))[first:last], weights, out)
            for row in range(len(out)):
                for unit in range(len(biases)):
                    out[row, unit] += biases[unit]
        if layer < len(sizes) - 2:
            _activate(out.ravel(), is_tanh)


@inlined
def _activate(h: np.ndarray, is_tanh: bool) -> None:
    if not is_tanh:
        for at in range(len(h)):
            h[at] = F(0) if h[at] < 0 else h[at]
        return
    for at in range(len(h)):
        x = F(-7.9) if h[at] < F(-7.9) else F(7.9) if h[at] > F(7.9) else h[at]
        s = x * x
        numerator = (((((P[0] * s + P[1]) * s + P[2]) * s + P[3]) * s + P[4]) * s + P[5]) * s + P[6]
        h[at] = x * numerator / (((Q[0] * s + Q[1]) * s + Q[2]) * s + Q[3])


@vectorised
def _backward(
    parameters: np.ndarray, sizes: np.ndarray, is_tanh: bool, columns: np.ndarray, codes: np.ndarray,
    activations: np.ndarray, grad_activations: np.ndarray, gradients: np.ndarray, count: int,
) -> float:  # fmt: skip
    """With d_l for the loss's derivative by layer l's sums: dW_l = h_l^T d_l, and d_(l-1) = (d_l W_l^T) f'."""
    for layer in range(len(sizes) - 2, -1, -1):
        grad_weights, grad_biases = _layer(gradients, sizes, layer)
        d = _block(grad_activations, sizes, layer, len(codes))[:count]
        _clear(grad_biases)
        for row in range(count):
            for unit in range(len(grad_biases)):
                grad_biases[unit] += d[row, unit]
        if layer == 0:
            _clear(grad_weights.ravel())
            for row in range(count):
                for column in range(len(columns)):
                    at, value = _input(codes[row, column], columns[column])
                    for unit in range(len(grad_biases) if value != 0 else 0):
                        grad_weights[at, unit] += value * d[row, unit]
        else:
            h, earlier = (
                _block(activations, sizes, layer - 1, len(codes))[:count],
                _block(grad_activations, sizes, layer - 1, len(codes))[:count],
            )
            # The place of the weights' gradients serves for the transpose until it is needed.
            product(d, transposed(_layer(parameters, sizes, layer)[0], grad_weights.ravel()), earlier)
            product(h.T, d, grad_weights)
            units, grad_units = h.ravel(), earlier.ravel()
            for at in range(len(units)):
                grad_units[at] *= F(1) - units[at] * units[at] if is_tanh else F(units[at] > 0)
    total = F(0)
    for at in range(len(gradients)):
        total += gradients[at] * gradients[at]
    return float(total)


@inlined
def _clear(flat: np.ndarray) -> None:
    for at in range(len(flat)):
        flat[at] = 0


@vectorised
def _adam(
    parameters: np.ndarray, gradients: np.ndarray, mean: np.ndarray, mean_square: np.ndarray,
    scale: F, size: F, epsilon: F, rate_1: F, rate_2: F,
) -> None:  # fmt: skip
    """m += (1 - beta_1)(g - m), v += (1 - beta_2)(g^2 - v), then w -= size m / (sqrt(v) + epsilon)."""
    for at in range(len(parameters)):
        g = scale * gradients[at]
        m, v = mean[at] + rate_1 * (g - mean[at]), mean_square[at] + rate_2 * (g * g - mean_square[at])
        mean[at], mean_square[at] = F(0) if abs(m) < TINY else m, F(0) if v < TINY else v
        parameters[at] -= size * m / (np.sqrt(v) + epsilon)


@inlined
def _place(code: np.ndarray, codes: np.ndarray, table: np.ndarray, bits: int) -> Any:
    """Where in the table the code is, or belongs."""
    mixed = np.uint64(0)
    for value in code:
        mixed = (mixed + np.uint64(F(value).view(np.uint32))) * np.uint64(0x9E3779B97F4A7C15)
    place = np.int64(mixed >> np.uint64(64 - bits))
    while table[place] >= 0:
        column = 0
        while column < len(code) and codes[table[place], column] == F(code[column]):
            column += 1
        if column == len(code):
            break
        place = (place + 1) & (len(table) - 1)
    return place
