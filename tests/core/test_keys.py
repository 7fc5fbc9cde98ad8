import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from langchain_toolmemory.core.keys import UnkeyableError, digest

SCALARS = st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from([0.0, 1.0, "1", "", "',", "None", b"1"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.sampled_from(["a", "1", 1]), inner)
    ),
    max_leaves=4,
)


def identical(one, other):
    if type(one) is not type(other) or one != other:
        return False
    if isinstance(one, dict):
        return all(identical(one[key], other[key]) for key in one)
    return all(map(identical, one, other)) if isinstance(one, list | tuple) else True


@given(st.lists(VALUES, max_size=15))
def test_keys_are_equal_exactly_when_values_and_types_are(values):
    for one in values:
        assert all((digest(one) == digest(other)) == identical(one, other) for other in values)


@given(st.dictionaries(st.text(), VALUES))
def test_the_order_of_a_mapping_does_not_matter(mapping):
    assert digest(mapping) == digest(dict(reversed(mapping.items())))


def test_what_hides_its_state_or_has_no_end_is_unkeyable():
    class Login(BaseModel):
        password: SecretStr

    cyclic, wide = [], [0]
    cyclic.append(cyclic)
    for _ in range(40):
        wide = [wide, wide]
    for value in (Login(password="a"), cyclic, wide, object()):
        with pytest.raises(UnkeyableError):
            digest(value)
