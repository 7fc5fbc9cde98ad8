import pytest
from pydantic import ValidationError

import langchain_toolmemory
from tests.support import teach


def test_every_result_is_a_frozen_model_that_survives_json(memory):
    teach(memory, "t", {"day": "2027-05-23"}, {"day": "23.05.2027"})
    remembered = memory.facts.remember("Likes tea.", caller="ana")
    results = [
        *memory.calls(), *memory.tools(), *memory.advise(), *memory.check("t", {"day": "2027-05-23"}),
        *memory.choose("When?", ["t"]), memory.guideline("t"), memory.health(), memory.impact(), remembered,
        memory.facts.update(remembered.fact.id, caller="ana", importance=1), memory.erase("ana"),
    ]  # fmt: skip
    assert len({type(result) for result in results}) == 11
    for result in results:
        assert (
            getattr(langchain_toolmemory, type(result).__name__).model_validate_json(result.model_dump_json()) == result
        )
        with pytest.raises(ValidationError, match="frozen"):
            setattr(result, next(iter(type(result).model_fields)), None)


def test_every_public_name_has_a_docstring(memory):
    public = [getattr(langchain_toolmemory, name) for name in langchain_toolmemory.__all__]
    for owner in map(type, (memory, memory.facts, memory.guidelines)):
        public += [owner, *(member for name, member in vars(owner).items() if not name.startswith("_"))]
    assert [one for one in public if not one.__doc__] == []
    assert not hasattr(memory, "parts")
