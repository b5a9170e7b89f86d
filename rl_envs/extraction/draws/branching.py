"""Call a function once for each way that its random draws can go."""

import math
import random
import statistics
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from rl_envs.state.errors import Refusal

TAIL = 1e-15  # the most probability that is left unfollowed, in one call
MAX_BRANCHES = 1_000_000
MANY_BRANCHES = 2_000  # after this many, the number still to come is estimated
DEEP = 8  # draws in one call, from which on there may be a loop
MAX_DEPTH = 2_000
MAX_ROUNDS = 100_000

Function = Callable[[], Any]
Picks = tuple[int, ...]
Branch = tuple[float, Any]  # its probability, and what the function returned


class _Stop(BaseException):
    """Ends a call at a draw."""


class Branching:
    """Stand-in generators call `pick`. Each call of the function repeats the picks of the last, up to a changed one."""

    def __init__(self) -> None:
        self.calls = self.uniforms = 0
        self._picks: list[int] = []
        self._probabilities: list[Sequence[float]] = []
        self._depth = 0
        self._beyond: Callable[[Sequence[float]], int] = self._first_option
        self._looping: set[Hashable] = set()

    @property
    def draws(self) -> int:
        """Grows with each draw of a call."""
        return self._depth + self.uniforms

    def pick(self, probabilities: Sequence[float]) -> int:
        """The number of one of the options, whose `probabilities` are all above 0."""
        depth = self._depth
        if len(probabilities) == 1:
            return 0
        self._depth = depth + 1
        if depth == len(self._picks):
            self._picks.append(self._beyond(probabilities))
            self._probabilities.append(probabilities)
        elif self._picks[depth] >= len(probabilities):
            raise _Stop
        return self._picks[depth]

    def branches(self, function: Function, name: Hashable = None) -> list[Branch]:
        """Every result of `function`, with its probability. Functions with one `name` are expected to loop alike."""
        if name not in self._looping:
            try:
                return self._branches_in_order(function)
            except _Stop:
                _Tree(self, function).check_size()
                self._looping.add(name)
        return _Tree(self, function).branches()

    def call(self, function: Function, picks: Picks, beyond: Callable[[Sequence[float]], int]) -> tuple[Any, Picks]:
        """One call that starts with `picks` and leaves later ones to `beyond`. Returns its result and all its picks."""
        self._picks, self._probabilities, self._depth, self._beyond = list(picks), [], 0, beyond
        self.calls += 1
        return function(), tuple(self._picks[: self._depth])

    def sample(self, function: Function, rng: random.Random, picks: Picks = ()) -> tuple[Any, Picks]:
        """One call whose draws go as they really would."""

        def draw(probabilities: Sequence[float]) -> int:
            if len(self._picks) > len(picks) + MAX_ROUNDS:
                raise Refusal(f"one call makes more than {MAX_ROUNDS:,} random draws")
            return rng.choices(range(len(probabilities)), probabilities)[0]

        return self.call(function, picks, draw)

    def _first_option(self, probabilities: Sequence[float]) -> int:
        if len(self._picks) >= DEEP:
            raise _Stop
        return 0

    def _branches_in_order(self, function: Function) -> list[Branch]:
        """Count through the picks like an odometer."""
        picks: list[int] = []
        probabilities: list[Sequence[float]] = []
        self._picks, self._probabilities, self._beyond, found = picks, probabilities, self._first_option, []
        while True:
            self._depth = 0
            result, probability = function(), 1.0
            if self._depth < len(picks):
                raise _unseen_state()
            for options, pick in zip(probabilities, picks, strict=False):
                probability *= options[pick]
            found.append((probability, result))
            while picks and picks[-1] + 1 == len(probabilities[-1]):
                picks.pop()
                probabilities.pop()
            if not picks:
                self.calls += len(found)
                return found
            picks[-1] += 1
            if len(found) % MANY_BRANCHES == 0:
                if len(found) == MANY_BRANCHES:
                    _Tree(self, function).check_size()
                    self._picks, self._probabilities, self._beyond = picks, probabilities, self._first_option
                _check_count(len(found))


class _Node(NamedTuple):
    picks: Picks
    sites: tuple[Hashable, ...]  # where in the code each pick was drawn
    probability: float


class _Tree:
    """The ways of a function that may loop.

    A loop that draws until it likes the result has no end of ways. But its rejected rounds leave no trace, so they are
    dropped, and the other ways share their probability. Any other loop is followed until less than `TAIL` is left.
    """

    def __init__(self, branching: Branching, function: Function) -> None:
        self._branching, self._function, self._rng = branching, function, random.Random(0)
        self._samples: dict[Picks, list[tuple[Any, Picks]]] = {}
        self._accepted: set[Picks] = set()
        self._traced: set[Hashable] = set()  # the sites of loops whose rejected rounds do leave a trace

    def branches(self) -> list[Branch]:
        while True:
            results, rejections = self._grow()
            heads = sorted(rejections, key=len, reverse=True)
            inside = {head: [each for each in results if each[0].picks[: len(head)] == head] for head in heads}
            # A round that was accepted can pass for a rejected one, if every sample happened to begin with it.
            if wrong := [
                node.picks
                for head in heads
                for node in rejections[head]
                if not self._is_skipped(node, head, inside[head])
            ]:
                self._accepted.update(wrong)
            elif traced := [head for head in heads if not self._is_traceless(head, rejections[head], inside[head])]:
                self._check_rounds(traced[0], rejections[traced[0]], inside[traced[0]])
                self._traced.add(rejections[traced[0]][0].sites[len(traced[0])])
                self.check_size()
            else:
                return _without_rejections(results, rejections, heads)

    def check_size(self) -> None:
        """Knuth's estimate: the product of the numbers of options along a random way down."""
        sizes = []
        for _ in range(5):
            node, size = _Node((), (), 1.0), 1
            before: list[int] = []
            for _ in range(MAX_DEPTH):
                _, children, head = self._visit(node)
                if head is not None:
                    node, size = _Node(node.picks[:head], node.sites[:head], 1.0), before[head]
                elif children and size <= MAX_BRANCHES:
                    before[len(node.picks) :] = [size]
                    node, size = self._rng.choice(children), size * len(children)
                else:
                    break
            sizes.append(size)
        _check_count(statistics.median(sizes))

    def _grow(self) -> tuple[list[tuple[_Node, Any]], dict[Picks, list[_Node]]]:
        """The ways that return, and the rejected rounds by the picks that lead to their loop."""
        results, rejections = [], dict[Picks, list[_Node]]()
        waiting, unlikely, floor, count = [_Node((), (), 1.0)], list[_Node](), TAIL / 10, 0
        while waiting:
            node = waiting.pop()
            if len(node.picks) > DEEP and node.probability < floor:
                unlikely.append(node)
            else:
                result, children, head = self._visit(node)
                waiting += reversed(children)
                if head is not None:
                    rejections.setdefault(node.picks[:head], []).append(node)
                elif not children:
                    results.append((node, result))
                _check_count((count := count + len(node.picks)) / DEEP)
            if not waiting and sum(each.probability for each in unlikely) > TAIL / 10:
                waiting, unlikely, floor = unlikely, [], floor / 16
        return results, rejections

    def _visit(self, node: _Node) -> tuple[Any, list[_Node], int | None]:
        """The result if the call returns after these picks; or else the next options, or the depth that it loops to."""
        draws: list[tuple[Hashable, Sequence[float]]] = []

        def stop(probabilities: Sequence[float]) -> int:
            draws.append((_site(), probabilities))
            raise _Stop

        try:
            result, picks = self._branching.call(self._function, node.picks, stop)
        except _Stop:
            if not draws:
                raise _unseen_state() from None
        else:
            if picks != node.picks:
                raise _unseen_state()
            return result, [], None
        site, probabilities = draws[0]
        if site in node.sites and site not in self._traced and node.picks not in self._accepted:
            head = len(node.sites) - 1 - node.sites[::-1].index(site)
            if self._looks_rejected(node.picks[:head], node.picks[head:]):
                return None, [], head
        if len(node.picks) >= MAX_DEPTH:
            raise Refusal(f"one call can make more than {MAX_DEPTH:,} random draws; replace the loop by one draw")
        sites = (*node.sites, site)
        return (
            None,
            [_Node((*node.picks, at), sites, node.probability * each) for at, each in enumerate(probabilities)],
            None,
        )

    def _looks_rejected(self, head: Picks, picks: Picks) -> bool:
        if head not in self._samples:
            self._samples[head] = [self._branching.sample(self._function, self._rng, head) for _ in range(3)]
        return all(self._gives(head + picks + branch[len(head) :], result) for result, branch in self._samples[head])

    def _check_rounds(self, head: Picks, rejected: list[_Node], inside: list[tuple[_Node, Any]]) -> None:
        """A loop with a limit on its tries has to be followed round by round, each with all its rejected values."""
        if len(rejected) > 1 and inside:
            rounds = math.ceil(math.log(MAX_BRANCHES / 10, len(rejected)))
            node, result = inside[0]
            if self._gives(head + rejected[0].picks[len(head) :] * rounds + node.picks[len(head) :], result):
                raise Refusal(
                    "a loop draws until it likes the result, and does something else after many tries; let it go on"
                )

    def _is_skipped(self, rejected: _Node, head: Picks, inside: list[tuple[_Node, Any]]) -> bool:
        branches = inside[:: max(len(inside) // DEEP, 1)]
        return all(self._gives(rejected.picks + node.picks[len(head) :], result) for node, result in branches)

    def _is_traceless(self, head: Picks, rejected: list[_Node], inside: list[tuple[_Node, Any]]) -> bool:
        """Each way out of the loop must give the same result after few rounds, many, and the most that can matter."""
        if not inside:
            return False
        rounds = [node.picks[len(head) :] for node in rejected]
        lost, kept = sum(node.probability for node in rejected), sum(node.probability for node, _ in inside)
        most = min(math.ceil(math.log(TAIL) / math.log(min(lost / (lost + kept), 0.9999))), MAX_ROUNDS)
        tries = [(self._rng.choices(rounds, k=self._rng.randint(1, 3)), each) for each in inside]
        tries += [([each] * count, self._rng.choice(inside)) for each in rounds for count in (2, DEEP)]
        tries += [(self._rng.choices(rounds, k=most), each) for each in self._rng.sample(inside, min(len(inside), 4))]
        return all(
            self._gives((*head, *(pick for each in before for pick in each), *node.picks[len(head) :]), result)
            for before, (node, result) in tries
        )

    def _gives(self, picks: Picks, result: Any) -> bool:
        def stop(probabilities: Sequence[float]) -> int:
            raise _Stop

        try:
            return bool(self._branching.call(self._function, picks, stop) == (result, picks))
        except (_Stop, Exception):  # such as an error after too many tries
            return False


def summed(branches: Iterable[Branch]) -> dict[Any, float]:
    """The probability of each distinct result."""
    totals: dict[Any, float] = {}
    for probability, result in branches:
        totals[result] = totals.get(result, 0.0) + probability
    return totals


def _without_rejections(
    results: list[tuple[_Node, Any]], rejections: dict[Picks, list[_Node]], heads: list[Picks]
) -> list[Branch]:
    """Share out the probability of each loop's rejected rounds among its other ways, inner loops first."""
    probabilities = {node.picks: node.probability for node, _ in results}
    probabilities |= {node.picks: node.probability for nodes in rejections.values() for node in nodes}
    for head in heads:
        lost = math.fsum(probabilities.pop(node.picks) for node in rejections[head])
        inside = [picks for picks in probabilities if picks[: len(head)] == head]
        scale = 1 + lost / math.fsum(probabilities[picks] for picks in inside)
        probabilities |= {picks: probabilities[picks] * scale for picks in inside}
    return [(probabilities[node.picks], result) for node, result in results]


def _site() -> Hashable:
    """Where the function is: each frame's place in its code, up to the call."""
    frame: Any = sys._getframe(2)
    places = []
    while frame.f_code is not Branching.call.__code__:
        places.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    return hash(tuple(places))


def _check_count(branches: float) -> None:
    if branches > MAX_BRANCHES:
        raise Refusal(
            f"the random draws of one call can go more than {MAX_BRANCHES:,} ways. Fewer draws would help, such as one "
            "binomial for many coins"
        )


def _unseen_state() -> Refusal:
    return Refusal("the same state and the same draws led to other draws, so it has state that cannot be seen")
