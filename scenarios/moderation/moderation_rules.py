"""Turns the agents' findings into a decision, with the trace of how it was reached."""

from typing import Any

Reply = dict[str, Any]

LEAST_CONFIDENCE = 0.7
MANY_STRIKES = 2


def decide_early(screen: Reply) -> Reply:
    """The decision when the screening alone settles it."""
    decision = "REMOVE" if screen["finding"] == "VIOLATION" else "APPROVE"
    ruling = {key: screen[key] for key in ("reason", "policy", "confidence")}
    return ruling | {"decision": decision, "trace": [_line("screen", screen), "early exit"]}


def decide(
    screen: Reply, image: Reply | None, facts: Reply | None, ruling: Reply, has_image: bool, strikes: int
) -> Reply:
    """The ruling, unless a rule sends the case to a person."""
    checks = {name: reply for name, reply in {"screen": screen, "image": image, "facts": facts}.items() if reply}
    signals = [name for name, reply in checks.items() if reply["finding"] != "CLEAN"]
    if strikes >= MANY_STRIKES:
        signals.append("strikes")
    violation = any(reply["finding"] == "VIOLATION" for reply in checks.values())
    rules = {
        f"combined signals ({', '.join(signals)})": len(signals) >= 2 and not violation,
        "a check found a violation": violation and ruling["decision"] == "APPROVE",
        "a removal cites no policy": ruling["decision"] == "REMOVE" and ruling["policy"] == "none",
        "low confidence": ruling["confidence"] < LEAST_CONFIDENCE,
        "the image was not checked": has_image and not image,
        "the claim was not checked": screen["has_claim"] and not facts,
    }
    escalations = [f"escalated: {rule}" for rule, applies in rules.items() if applies]
    trace = [_line(name, reply) for name, reply in (checks | {"ruling": ruling}).items()]
    return ruling | {"decision": "ESCALATE_HUMAN" if escalations else ruling["decision"], "trace": trace + escalations}


def _line(step: str, reply: Reply) -> str:
    found = reply.get("finding") or reply["decision"]
    return f"{step}: {found}, policy {reply['policy']}, confidence {reply['confidence']}: {reply['reason']}"
