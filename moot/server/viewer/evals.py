"""The routes behind the viewer's pages of evals and searches. These are not part of the public API."""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter, Depends, HTTPException

from moot.core.result import LIVE
from moot.server.gate import Served, operator_only
from moot.server.service import Service
from moot.store import StoredEval

router = APIRouter(dependencies=[Depends(operator_only)])


@router.get("/evals")
async def list_evals(service: Served) -> list[dict[str, Any]]:
    """Every eval in the store, finished or not. One that `tunes` is a search."""
    return [await _listed_eval(service, each) for each in await service.store.evals()]


@router.get("/evals/{id}/status")
async def get_eval_status(service: Served, id: str) -> dict[str, Any]:
    """An eval's or a search's entry in the list."""
    for each in await service.store.evals():
        if each.id == id:
            return await _listed_eval(service, each)
    raise HTTPException(404, "there is no eval of that name")


@router.get("/evals/{id}")
async def get_eval(service: Served, id: str, page: bool = False) -> dict[str, Any]:
    """A finished eval's report and findings, or with `page`, all of it as one HTML file."""
    from moot.evals import Evaluation, summary
    from moot.evals.page import as_html

    found = Evaluation.model_validate_json(await _report(service, id, tunes=False))
    if page:
        return {"page": await as_html(found, service.store)}
    findings = [*summary.findings(found), *summary.debate_findings(found)]
    return {
        "report": found.model_dump(include={"scenario", "cases", "repeats", "spent", "warnings"}),
        # A list, since a browser would put a crew named `2024` first among an object's keys.
        "scores": [score.model_dump(include={"rate", "interval", "results"}) for score in found.scores],
        "rows": summary.rows(found),
        "findings": findings,
        "agreement": [[summary.title(each), summary.agreement_rows(each)] for each in found.scores if each.agreement],
        "handing_over": summary.HANDING_OVER,
    }


@router.get("/searches/{id}")
async def get_search(service: Served, id: str, page: bool = False) -> dict[str, Any]:
    """A finished search's report with its words and plots, or with `page`, all of it as one HTML file."""
    from moot.evals import Tuning
    from moot.evals.tuning import plot, summary
    from moot.evals.tuning.page import as_html

    found = Tuning.model_validate_json(await _report(service, id, tunes=True))
    if page:
        return {"page": as_html(found)}
    return {
        "report": found,
        "facts": summary.facts(found),
        "headline": summary.headline(found),
        "findings": [*summary.findings(found), summary.spent(found)],
        "choices": summary.choices(found),
        "held_out": summary.held_out_table(found)._asdict(),
        "tried": summary.search_table(found)._asdict(),
        "plots": [plot.standalone_svg(found), plot.standalone_svg(found, width=plot.NARROW)],
    }


async def _listed_eval(service: Service, stored: StoredEval) -> dict[str, Any]:
    from moot.evals.plan import Plan

    plan, status = Plan.model_validate_json(stored.plan), "done"
    if plan.under_way or not stored.finished:
        at_work = [await service.store.runs(eval=stored.id, status=each, limit=1) for each in LIVE]
        status = "running" if any(at_work) else "unfinished"
    facts = {"id": stored.id, "scenario": stored.scenario, "created": stored.created}
    return facts | {"status": status, "tunes": plan.tunes, "cases": plan.cases, "plan": plan.fingerprint}


async def _report(service: Service, id: str, *, tunes: bool) -> str:
    entry = await get_eval_status(service, id)
    if (entry["status"], entry["tunes"]) == ("done", tunes) and (report := await service.store.eval_report(id)):
        return report
    what, name = ("search", "tune") if tunes else ("eval", "eval")
    raise HTTPException(404, f"there is no finished {what} of that name; `moot {name}` goes on with an unfinished one")
