"""Listing, reading and deleting threads over HTTP."""

from urllib.parse import quote

import httpx
from serving import Serving, eventually, for_scope

pytest_plugins = ["server_fixtures"]


def test_threads_are_paged_read_and_deleted_by_any_name(served):
    names = ["a/b", "/x/../y/", "50% ?#&潮"]
    for name in names:
        served.ended(served.start("First", thread=name))
    runs = [served.ended(served.start(task, thread="a/b"))["run"] for task in ("Second", "Third")]

    page = served.http.get("/threads?limit=2").json()
    rest = served.http.get("/threads", params={"before": page["next"]}).json()
    assert [each["name"] for each in page["threads"] + rest["threads"]] == [names[0], names[2], names[1]]
    assert page["threads"][0].items() >= {"crew": "desk", "runs": 3, "title": "First", "status": "done"}.items()

    latest = served.http.get("/threads/a/b?limit=2").json()
    assert [(each["run"], each["text"]) for each in latest["exchanges"]] == [(run, "At your service.") for run in runs]
    earlier = served.http.get("/threads/a/b", params={"before": latest["next"]}).json()
    assert [each["task"] for each in earlier["exchanges"]] == ["First"] and earlier["next"] is rest["next"] is None

    for name, size in zip(names, (3, 1, 1), strict=True):
        path = f"/threads/{quote(name, safe='')}"
        assert served.http.get(path).json()["name"] == name
        assert served.http.delete(path).json() == {"runs": size, "memories": 0}
        assert served.http.get(path).status_code == served.http.delete(path).status_code == 404
    assert served.statuses() == []


def test_a_scoped_token_reaches_only_its_own_threads_and_sees_no_secret(served):
    ann, bo = for_scope("ann"), for_scope("bo")
    for task in ("BREAK", "Hi"):
        served.ended(served.start(task, thread=task, headers=ann), ann)
    served.ended(served.start("PAY", thread="t", headers=ann), ann)
    assert served.http.get("/threads", headers=bo).json()["threads"] == []
    for method in ("GET", "DELETE"):
        assert served.http.request(method, "/threads/t", headers=bo).status_code == 404
        assert served.http.request(method, "/threads/t?scope=ann", headers=bo).status_code == 403
    for path in ("/threads/t", "/threads/BREAK"):
        assert "SECRET" in served.http.get(path).text
        assert "SECRET" not in served.http.get(path, headers=ann).raise_for_status().text
    assert "SECRET-MEMO" in served.http.get("/threads/t", headers=for_scope("ann", approve=True)).text

    served.ended(served.start("Hi", thread="t"))
    refused = served.http.delete("/threads/t")
    assert refused.status_code == 409 and "name its scope" in refused.json()["detail"]
    assert served.http.delete("/threads/t", headers=ann).json()["runs"] == 1
    assert served.http.get("/threads/t").json()["scope"] == ""


def test_another_site_may_delete_a_thread_whose_runs_are_at_work_and_queued(model):
    with Serving(model, "desk.yaml", "--concurrency", "1", "--allow-origin", "https://shop.example") as served:
        asking = {"Origin": "https://shop.example", "Access-Control-Request-Method": "DELETE"}
        assert httpx.options(f"{served.url}/threads/t", headers=asking).status_code == 200
        for task in ("STALL", "Next"):
            served.start(task, thread="t")
        eventually(lambda: model.requests)
        assert served.http.delete("/threads/t").json()["runs"] == 2
        assert served.ended(served.start("Hi"))["status"] == "done" and len(model.requests) == 2
