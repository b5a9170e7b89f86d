"""Call a function once for each sequence of results that its random draws can have.

A draw is a `pick` among options with known probabilities. The picks of a call form a path in a tree, and each leaf is a
*branch*. Python cannot fork a running function, so each branch is a new call that replays the picks which lead to it.
"""

import contextlib
import math
import random
import statistics
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from rl_envs.state.errors import Refusal

TAIL = 1e-15  # the most probability that is left out of one draw, or of one loop
MAX_BRANCHES = 1_000_000
MANY_BRANCHES = 2_000  # after this many, the number still to come is estimated
MAX_PLAIN_DEPTH = 16  # a call with more picks than this is searched for loops
DEEP = 8  # a path in a loop is followed this far, however unlikely it is
MAX_DEPTH = 2_000
MAX_ROUNDS = 100_000
MAX_ROUND_DRAWS = 6  # at one site, in one round of a loop

Function = Callable[[], Any]
Picks = tuple[int, ...]
Branch = tuple[float, Any]  # its probability, and what the function returned


class _Stop(BaseException):
    """Ends a call at a draw."""


class Branching:
    """Stand-in generators call `pick`, and `branches` decides what it returns."""

    def __init__(self) -> None:
        self.calls = 0
        self.continuous_draws = 0
        self.last_continuous = ""  # the description of the last continuous draw of this call
        self.has_reward_noise = False
        self.has_cut_tail = False  # some draw, or some loop, had results that were too unlikely to follow
        self.notes_lines = False  # whether descriptions name the user's line, which is slow to find
        self._picks: list[int] = []
        self._depth = 0
        self._beyond: Callable[[Sequence[float]], int] | None = None  # makes the picks that are not replayed
        self._probability = 1.0  # of all of `_picks`
        self._forks: list[tuple[float, Sequence[float]]] = []  # for each pick: the probability before it, and options
        self._looping: set[Hashable] = set()

    @property
    def draws(self) -> int:
        """Grows with each draw of a call."""
        return self._depth + self.continuous_draws

    def pick(self, probabilities: Sequence[float]) -> int:
        """The index of one of the options, whose `probabilities` are all above 0."""
        depth, picks = self._depth, self._picks
        self._depth = depth + 1
        if depth < len(picks):
            if picks[depth] >= len(probabilities):
                raise _Stop
        elif self._beyond is not None:
            picks.append(self._beyond(probabilities))
        elif depth < MAX_PLAIN_DEPTH:
            picks.append(0)
            self._forks.append((self._probability, probabilities))
            self._probability *= probabilities[0]
        else:
            raise _Stop
        return picks[depth]

    def branches(self, function: Function, name: Hashable = None) -> list[Branch]:
        """Every result of `function`, with its probability. Functions with one `name` are expected to loop alike."""
        try:
            if name not in self._looping:
                try:
                    return self._depth_first(function)
                except _Stop:
                    _LoopSearch(self, function).check_size()
                    self._looping.add(name)
            return _LoopSearch(self, function).branches()
        except Refusal:
            self._repeat_with_lines(function)
            raise

    def sample(self, function: Function, rng: random.Random, picks: Picks = ()) -> tuple[Any, Picks]:
        """One call that starts with `picks`, and whose other draws go as they really would."""

        def draw(probabilities: Sequence[float]) -> int:
            if len(self._picks) > len(picks) + MAX_ROUNDS:
                raise Refusal(f"one call makes more than {MAX_ROUNDS:,} random draws")
            return rng.choices(range(len(probabilities)), probabilities)[0]

        try:
            return self.call(function, picks, draw)
        except Refusal:
            self._repeat_with_lines(function)
            raise

    def call(self, function: Function, picks: Picks, beyond: Callable[[Sequence[float]], int]) -> tuple[Any, Picks]:
        """One call that starts with `picks` and leaves later ones to `beyond`. Returns its result and all its picks."""
        self._picks, self._depth, self._beyond, self.last_continuous = list(picks), 0, beyond, ""
        self.calls += 1
        return function(), tuple(self._picks[: self._depth])

    def _depth_first(self, function: Function) -> list[Branch]:
        """After each call, move the last pick that has an option left on to that option."""
        picks = self._picks = []
        forks = self._forks = []
        self._beyond, self._probability = None, 1.0
        found = []
        while True:
            self._depth, self.last_continuous = 0, ""
            self.calls += 1
            result = function()
            found.append((self._probability, result))
            if self._depth < len(picks):
                raise _unseen_state()
            while picks:
                before, options = forks[-1]
                if (pick := picks[-1] + 1) < len(options):
                    break
                del picks[-1], forks[-1]
            else:
                return found
            if len(found) >= MANY_BRANCHES:
                if len(found) == MANY_BRANCHES:
                    _LoopSearch(self, function).check_size()
                    self._picks, self._beyond = picks, None
                _check_count(len(found))
            picks[-1], self._probability = pick, before * options[pick]

    def _repeat_with_lines(self, function: Function) -> None:
        """Repeat a call that was refused, so that the refusal can say where each continuous draw was made."""
        if self.last_continuous and not self.notes_lines:
            self.notes_lines = True
            try:
                with contextlib.suppress(_Stop, Exception):
                    self.call(function, tuple(self._picks), _stop)
            finally:
                self.notes_lines = False


def summed(branches: Iterable[Branch]) -> dict[Any, float]:
    """The probability of each distinct result."""
    totals: dict[Any, float] = {}
    for probability, result in branches:
        totals[result] = totals.get(result, 0.0) + probability
    return totals


class _Node(NamedTuple):
    picks: Picks
    sites: tuple[Hashable, ...]  # where in the code each pick was drawn
    probability: float


class _LoopSearch:
    """The branches of a function that may draw in a loop.

    Rejection sampling, which draws until the result suits it, has endlessly many branches. But a rejected round has no
    effect, so it is dropped, and the loop's other branches share its probability. A loop's *head* is the picks that
    lead to it. A round counts as rejected if it comes back to the draw at the head, and calls with that round put in
    return what they did without it. Any other loop is followed until less than `TAIL` is left.
    """

    def __init__(self, branching: Branching, function: Function) -> None:
        self._branching, self._function, self._rng = branching, function, random.Random(0)
        self._samples: dict[Picks, list[tuple[Any, Picks]]] = {}  # random branches through each head
        self._sample_count = 1
        self._accepted: set[Picks] = set()  # rounds that looked rejected, and were not
        self._counting: set[Hashable] = set()  # the sites of loops whose rejected rounds do have an effect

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
                self._sample_count += 3
            elif counting := [head for head in heads if not self._is_memoryless(head, rejections[head], inside[head])]:
                head = counting[0]
                self._check_rounds(head, rejections[head], inside[head])
                self._counting.add(rejections[head][0].sites[len(head)])
                self.check_size()
            else:
                return _without_rejections(results, rejections, heads)

    def check_size(self) -> None:
        """Refuse a tree that is too large, by Knuth's estimate: the product of the option counts on a random path."""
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
        """The branches that return, and the rejected rounds of each head."""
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
        self._branching.has_cut_tail |= bool(unlikely)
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
        if site in node.sites and site not in self._counting and node.picks not in self._accepted:
            # A round may draw several times at one site, as `integers(5, size=2)` does.
            for head in [at for at, each in enumerate(node.sites) if each == site][: -MAX_ROUND_DRAWS - 1 : -1]:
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
        """A first test, on random branches. `_is_skipped` tests again once the loop's branches are known."""
        samples = self._samples.setdefault(head, [])
        while len(samples) < self._sample_count:
            samples.append(self._branching.sample(self._function, self._rng, head))
        return all(self._gives(head + picks + branch[len(head) :], result) for result, branch in samples)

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

    def _is_memoryless(self, head: Picks, rejected: list[_Node], inside: list[tuple[_Node, Any]]) -> bool:
        """Each exit from the loop must give the same result after few rounds, many, and the most that can matter."""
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
        """Whether a call makes just these picks, and returns `result`."""
        try:
            return bool(self._branching.call(self._function, picks, _stop) == (result, picks))
        except (_Stop, Exception):  # such as an error after too many tries
            return False


def _without_rejections(
    results: list[tuple[_Node, Any]], rejections: dict[Picks, list[_Node]], heads: list[Picks]
) -> list[Branch]:
    """Share out the probability of each loop's rejected rounds among its other branches, inner loops first."""
    probabilities = {node.picks: node.probability for node, _ in results}
    probabilities |= {node.picks: node.probability for nodes in rejections.values() for node in nodes}
    for head in heads:
        lost = math.fsum(probabilities.pop(node.picks) for node in rejections[head])
        inside = [picks for picks in probabilities if picks[: len(head)] == head]
        scale = 1 + lost / math.fsum(probabilities[picks] for picks in inside)
        probabilities |= {picks: probabilities[picks] * scale for picks in inside}
    return [(probabilities[node.picks], result) for node, result in results]


def _stop(probabilities: Sequence[float]) -> NoReturn:
    raise _Stop


def _site() -> Hashable:
    """Identifies a draw in the code: the position of each frame between `Branching.call` and the draw."""
    frame: Any = sys._getframe(2)
    places = []
    while frame.f_code is not Branching.call.__code__:
        places.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    return hash(tuple(places))


def _check_count(branches: float) -> None:
    if branches > MAX_BRANCHES:
        raise Refusal(
            f"the random draws of one call have more than {MAX_BRANCHES:,} combinations. Fewer draws would help, such "
            "as one binomial for many coins"
        )


def _unseen_state() -> Refusal:
    return Refusal("the same state and the same draws led to other draws, so it has state that cannot be seen")
