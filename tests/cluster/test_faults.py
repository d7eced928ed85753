from collections import Counter

import pytest
from storm import FAULTS, RUNS, storm


@pytest.mark.parametrize("fault", FAULTS)
async def test_no_run_is_lost_and_no_call_is_repeated(fault):
    after = await storm(fault)
    assert len(after.results) == RUNS and max(after.times_called.values()) == 1
    for result in after.results:
        kinds = Counter(message.kind for message in result.messages)
        answered = Counter(message.step for message in result.messages if message.kind == "model_reply")
        assert max(answered.values()) == 1 and after.requests[result.run] <= kinds["model_call"]
        if result.status == "done":
            assert (after.times_called[result.run, "stamp"], kinds["tool_result"]) == (1, 1)
        else:  # its worker was lost between the intent and the result
            assert [request.kind for request in result.pending] == ["in_doubt"] and fault in ("kill", "freeze")
            assert (kinds["tool_call"], kinds["tool_result"]) == (1, 0)
    if fault in ("kill", "freeze"):
        assert after.takeovers
    else:
        assert not after.takeovers and set(after.requests.values()) == {2}
