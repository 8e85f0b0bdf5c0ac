"""The allocator against sets of numbers, on both databases."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from kaon.networking.subjects import allocator

SIZE = 16
SPACES = ["one", "other"]
SPACE = st.sampled_from(SPACES)
OFFSET = st.integers(0, SIZE - 1)


class Allocator(RuleBasedStateMachine):
    def __init__(self, tx):
        super().__init__()
        self.tx = tx
        self.taken = {space: set() for space in SPACES}
        allocator.forget(tx, SPACES)

    # At both ends of what it holds, and across a carry between bytes and past 64 bits.
    @initialize(base=st.sampled_from([0, 250, 2**64 - 8, 2**128 - SIZE]))
    def choose_numbers(self, base):
        self.numbers = range(base, base + SIZE)

    @rule(space=SPACE, ends=st.tuples(OFFSET, OFFSET).map(sorted), count=st.integers(1, 5))
    def take_lowest(self, space, ends, count):
        within = self.numbers[ends[0] : ends[1] + 1]
        expected = [number for number in within if number not in self.taken[space]][:count]
        assert allocator.take_lowest(self.tx, space, (within[0], within[-1]), count) == expected
        self.taken[space].update(expected)

    @rule(space=SPACE, offsets=st.lists(OFFSET, min_size=1, max_size=4))
    def take(self, space, offsets):
        numbers = [self.numbers[offset] for offset in offsets]
        clashes = {n for n in numbers if n in self.taken[space] or numbers.count(n) > 1}
        assert allocator.take(self.tx, space, numbers) in (clashes or {None})
        self.taken[space].update(() if clashes else numbers)

    @rule(space=SPACE, offsets=st.sets(OFFSET, min_size=1, max_size=3))
    def release(self, space, offsets):
        numbers = {self.numbers[offset] for offset in offsets}
        allocator.release(self.tx, ((space, number) for number in numbers))
        self.taken[space] -= numbers

    @invariant()
    def what_is_taken_is_stored_as_the_fewest_runs(self):
        for space, runs in allocator.taken(self.tx, SPACES).items():
            taken = self.taken[space]
            assert [n for first, last in runs for n in range(first, last + 1)] == sorted(taken)
            assert len(runs) == sum(number + 1 not in taken for number in taken)


def test_the_allocator_behaves_like_a_set(migrated):
    effort = settings(max_examples=40, stateful_step_count=40)
    migrated.write(lambda tx: run_state_machine_as_test(lambda: Allocator(tx), settings=effort))


def test_taking_costs_the_same_with_100000_in_use(migrated):
    def work(tx):
        def statements(expected):
            before = tx.statement_count
            assert allocator.take_lowest(tx, "large", (1, 2**32)) == [expected]
            return tx.statement_count - before

        allocator.take(tx, "large", [1])
        at_first = statements(2)
        allocator.take_lowest(tx, "large", (1, 2**32), 100_000)
        assert statements(100_003) == at_first
        assert allocator.taken(tx, ["large"]) == {"large": [(1, 100_003)]}

    migrated.write(work)
