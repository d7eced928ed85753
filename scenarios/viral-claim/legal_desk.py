"""Stands in for the legal team's inbox, with a file in the working directory."""

import json
from pathlib import Path
from typing import Any

from moot import Context, tool


@tool(effect="act")
def refer_to_legal(claim: str, findings: str, draft: str, context: Context) -> str:
    """Put a medical claim before the legal team.

    Args:
        claim: The claim, as it was posted.
        findings: What the evidence and our earlier statements say.
        draft: The response that we propose.
    """
    with Path("legal-inbox.jsonl").open("a", encoding="utf-8") as inbox:
        print(json.dumps({"run": context.run, "claim": claim, "findings": findings, "draft": draft}), file=inbox)
    return "The referral is in legal-inbox.jsonl."


def with_referral(assessment: dict[str, Any], referral: str | None) -> dict[str, Any]:
    """The assessment, with what came of referring it, if it was referred."""
    return assessment | {"referral": referral}
