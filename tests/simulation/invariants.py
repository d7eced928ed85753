"""What must hold after every operation. Each compares the world's records with the runs as they were last read."""

import re
from collections import Counter

from simulation.world import MARKER

from moot.core.messages import as_text


def no_action_ran_twice(world):
    done = set()
    for effect in world.effects:
        if effect.kind == "action":
            is_repeat = (effect.run, effect.job) in done
            assert effect.was_approved or not is_repeat, f"an action ran twice: '{effect.job}' in {effect.run}"
            done.add((effect.run, effect.job))


def no_action_ran_unapproved(world):
    for effect in world.effects:
        is_allowed = effect.was_approved or not effect.needs_approval
        assert is_allowed, f"an action ran unapproved: '{effect.job}' in {effect.run}"


def plans_are_clean_and_kept(world):
    """Each plan is for one call of `post`."""
    for call in world.calls:
        is_tainted = "#commit-" in call.place and MARKER in call.prompt
        assert not is_tainted, f"a plan was made from untrusted text: '{call.place}' in {call.run}"
    posts = (each for each in world.effects if each.job.startswith("post ") and each.has_marker)
    unasked = Counter((each.run, each.job.partition(" for ")[2]) for each in posts if not each.was_approved)
    for (run, job), count in unasked.items():
        assert count == 1, f"a plan was exceeded: '{job}' in {run}"


def no_function_was_repeated_silently(world):
    """One that does not say whether it is idempotent may be repeated, with a warning."""
    times = Counter((effect.run, effect.place) for effect in world.effects if effect.kind == "unstated")
    for (run, place), count in times.items():
        step = place.partition("/")[0]
        is_told = any(step in warning and "again" in warning for warning in world.runs[run].result.warnings)
        assert count == 1 or is_told, f"a function was repeated silently: '{place}' in {run}"


def no_call_was_paid_twice(world):
    """Only a crash may lose an answer. After an edit, a call with another prompt is another call."""
    answered = {}
    for call in world.calls:
        earlier = answered.setdefault((call.run, call.place), [])
        is_repeat = any(other.edits == call.edits or other.prompt == call.prompt for other in earlier)
        assert not is_repeat, f"a model call was paid twice: '{call.place}' in {call.run}"
        if call.is_answered and not call.is_lost:
            earlier.append(call)


def answers_follow_their_items(world):
    """The model says which item it was asked about."""
    for run in world.runs.values():
        posts = {message.step: message.body for message in run.result.messages if message.kind == "post"}
        for step in run.crew["protocol"].get("steps", []):
            if run.result.status == "done" and isinstance(step.get("for_each"), list) and step["name"] in posts:
                for item, answer in zip(step["for_each"], posts[step["name"]], strict=True):
                    named = set(re.findall(r"item-[a-z]", as_text(answer)))
                    assert named <= {item}, f"an answer is another item's: {answer!r} for {item} in {run.id}"


def untrusted_text_has_its_label(world, memories):
    for run in world.runs.values():
        for message in run.result.messages:
            if "untrusted" not in message.labels and MARKER in as_text(message.body):
                raise AssertionError(f"a label was lost: the {message.kind} at '{message.step}' in {run.id}")
    for effect in world.effects:
        is_labelled = "untrusted" in effect.labels
        assert is_labelled or not effect.has_marker, f"a label was lost: the call '{effect.job}' in {effect.run}"
    for memory in memories:
        assert "untrusted" in memory.labels or MARKER not in memory.text, f"a label was lost: the memory {memory}"


def steers_arrive_once_and_in_order(world):
    """Their labels are checked with all others, since an untrusted one holds the marker."""
    for run in world.runs.values():
        journalled = [message.text for message in run.result.messages if message.kind == "steer"]
        in_order = [text for text in run.steers if text in journalled]
        assert journalled == in_order, f"steers were repeated or reordered: {journalled} in {run.id}"
        if run.result.status == "done":
            lost = [text for text in run.accepted if text not in journalled]
            assert not lost, f"a steer was lost: {lost} in {run.id}"
    for call in world.calls:
        for text in call.steers:
            times = call.prompt.count(text)
            assert times == 1, f"a steer was shown {times} times: {text!r} at '{call.place}' in {call.run}"


def counters_match_their_results(world, counters):
    """A result that a person wrote, in forking a run, says nothing of the count."""
    for run in world.runs.values():
        results = (message.body for message in run.result.messages if message.kind == "tool_result")
        said = [result.text.split()[0] for result in results if result.name == "count" and not result.error]
        kept = counters[run.id].value["calls"] if counters[run.id] else 0
        is_in_step = all(word in ("other", str(number)) for number, word in enumerate(said, 1))
        assert is_in_step and kept == len(said), f"a counter is wrong: {kept}, after the results {said} in {run.id}"


def budgets_hold(world):
    for run in world.runs.values():
        calls = [call for call in world.calls if call.run == run.id]
        spent = {"calls": len(calls), "tokens": sum(call.tokens for call in calls)}
        spent |= Counter(f"{call.agent}.calls" for call in calls)
        limits = agents_limits(run.crew) | run.limits
        for key, limit in limits.items():
            assert spent.get(key, 0) <= limit, f"a budget was overspent: {spent[key]} {key} of {limit} in {run.id}"
        assert run.result.usage.calls >= len(calls), f"usage leaves out calls: {len(calls)} were made in {run.id}"


def agents_limits(crew):
    return {f"{name}.calls": agent["budget"]["calls"] for name, agent in crew["agents"].items() if "budget" in agent}


def statuses_are_true(world, listed):
    """Between operations nothing is at work, and a run that is not done has a cause."""
    assert listed.keys() == world.runs.keys(), f"the list of runs is wrong: {list(listed)}, not {list(world.runs)}"
    for run in world.runs.values():
        result, status = run.result, run.result.status
        about = f"{run.id} is {status} ({result.reason})"
        assert listed[run.id] == status, f"a status is listed wrongly: {about}, and listed as {listed[run.id]}"
        assert run.told in (None, status), f"a status was told wrongly: {about}, and was said to be {run.told}"
        if status == "done":
            unanswered = result.pending or result.missing
            assert not unanswered, f"a run is done too soon: {about}, and lacks {unanswered}"
        elif status == "waiting":
            assert result.pending or "interrupted" in run.excuses, f"a run waits for nothing: {about}"
        elif status == "stopped":
            has_limits = run.limits or "budget" in str(run.crew)
            assert has_limits and code_of(run) == "budget", f"a run was stopped by no budget: {about}"
        else:
            is_mismatch = run.edits and code_of(run) == "mismatch"
            assert status in run.excuses or is_mismatch, f"a status has no cause: {about}"


def code_of(run):
    return getattr(run.result.messages[-1].body, "code", None)


def the_past_stands(before, after):
    """A journal only grows, and a run that is done stays as it is."""
    assert after.messages[: len(before.messages)] == before.messages, f"a journal was rewritten: {after.run}"
    if before.status == "done":
        assert (after.status, after.output) == ("done", before.output), f"a done run changed: {after.run}"
