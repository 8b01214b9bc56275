import pytest
from msgspec.structs import replace


def assert_same(answers, expected, rebuilt=False):
    """To the last bit; but a forest that is built again sums in another order, as after a snapshot."""
    assert len(answers) == len(expected) > 0
    for answer, other in zip(answers, expected, strict=True):
        if rebuilt:
            assert answer.probabilities == pytest.approx(other.probabilities, abs=1e-12)
            answer = replace(answer, probabilities=other.probabilities)
        assert answer == other
