from hypothesis import given, settings
from hypothesis import strategies as st

from sstudy.store.ledger import FREE, Ledger, ledger_without

numbers, runs = st.integers(0, 30), st.integers(FREE, 3)
steps = st.tuples(st.booleans(), numbers, numbers, st.sets(runs), runs, numbers)


def holders_in(ledger):
    return {n: run for low, high, run in ledger.ranges for n in range(low, min(high, 40))}


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(steps, max_size=12))
def test_the_ledger_agrees_with_a_dict_of_holders(steps):
    ledger, holders = Ledger(), dict.fromkeys(range(40), FREE)
    for is_finish, start, stop, takeable, run, most in steps:
        open_ = [n for n in range(start, stop) if n in holders]
        if is_finish:
            moved, expected = ledger.finish(start, stop), open_
            holders = {n: holder for n, holder in holders.items() if n not in open_}
        else:
            moved = ledger.hand_over(start, stop, takeable, run, most)
            expected = [n for n in open_ if holders[n] in takeable][:most]
            holders |= dict.fromkeys(expected, run)
        assert [n for low, high in moved for n in range(low, high)] == expected
        assert holders_in(ledger) == holders
    settled = sorted(set(range(40)) - set(holders))
    assert holders_in(ledger_without([(n, n + 1) for n in settled], ledger.ranges)) == holders
