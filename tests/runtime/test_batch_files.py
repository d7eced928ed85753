"""Batches that attach files, and write tables."""

import base64
import csv
import json
import os
import re
import signal
import time
from pathlib import Path

import forked
import pytest
from fake_server import FakeServer, Fault, Status
from openpyxl import load_workbook
from support import MOOT, moot, write

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
INVOICE = {"vendor": "str", "total": {"value": "float", "page": "int"}}


def read_invoice(request):
    vendors = "+".join(re.findall(r"From (\w+)", request.text)) or "unseen"
    return json.dumps({"vendor": vendors, "total": {"value": -1234567.89, "page": 2}})


def write_crew(server, output=INVOICE, **more):
    steps = [{"name": "read", "agent": "clerk", "output": output}]
    crew = {"agents": {"clerk": {"instructions": "Read invoices."}}, "protocol": {"type": "pipeline", "steps": steps}}
    write("crew.yaml", json.dumps({"model": server.model(retries=0), **crew, **more}))


@pytest.fixture
def server():
    with FakeServer(read_invoice) as server:
        write_crew(server)
        yield server


def batch(*arguments):
    return moot("run", "crew.yaml", "--batch", *arguments)


def table(file):
    if file.endswith(".csv"):
        with Path(file).open(encoding="utf-8-sig", newline="") as opened:
            header, *rows = csv.reader(opened)
    else:
        header, *rows = load_workbook(file).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def column(file, name):
    return [row[name] for row in table(file)]


def test_a_folder_becomes_a_table_with_a_row_for_each_file(server):
    for name in "10.txt", "2.txt", "B.txt", "a/1.txt", ".DS_Store", "~$a.docx", ".git/config", "Thumbs.db":
        write(f"invoices/{name}", f"From v{Path(name).stem}")
    Path("invoices/scan.png").write_bytes(PNG)
    done = batch("invoices/", "-o", "table.xlsx")
    assert (done.returncode, done.stdout) == (0, "") and "Wrote table.xlsx" in done.stderr
    assert column("table.xlsx", "file") == ["2.txt", "10.txt", "a/1.txt", "B.txt", "scan.png"]
    assert column("table.xlsx", "vendor") == ["v2", "v10", "v1", "vB", "unseen"]
    first = table("table.xlsx")[0]
    assert list(first) == ["file", "status", "reason", "warnings", "vendor", "total.value", "total.page", "run"]
    assert list(first.values())[1:-1] == ["done", None, None, "v2", -1234567.89, 2]
    assert "attached: 2.txt" in moot("show", first["run"]).stdout


def test_an_empty_file_is_not_paid_for_and_a_table_in_the_other_format_is_not_read(server):
    write("in/a.txt", "From Acme")
    write("in/empty.txt", "")
    for name in "in/t.csv", "in/t.xlsx", "in/t.csv":
        batch("in", "-o", name)
        assert column(name, "file") == ["a.txt", "empty.txt"]
    assert "it is empty" in column("in/t.csv", "reason")[1] and len(server.requests) == 1


def test_only_what_is_new_or_changed_is_paid_for_and_the_results_are_not_read(server):
    def newly_run(*task):
        server.requests = []
        with Path("in/results.jsonl").open("w") as out:
            command = [*MOOT, "run", "crew.yaml", *task, "--batch", "in", "-o", "in/t.csv", "--json", "-q"]
            assert forked.run(command, stdout=out).returncode == 0
        return len(server.requests)

    write("in/a.txt", "From Ann"), write("in/b.txt", "From Bob")
    assert [newly_run(), newly_run()] == [2, 0]
    write("in/b.txt", "From Ben"), write("in/0.txt", "From Ann")
    assert newly_run() == 2 and column("in/t.csv", "vendor") == ["Ann", "Ann", "Ben"]
    assert [json.loads(line)["id"] for line in Path("in/results.jsonl").read_text().splitlines()] == [
        "0.txt",
        "a.txt",
        "b.txt",
    ]
    assert newly_run("In euros.") == 3 and all("In euros." in request.text for request in server.requests)


def test_a_file_that_cannot_be_read_fails_only_its_own_row(server):
    write("in/good.txt", "From Ann")
    Path("in/binary.bin").write_bytes(b"\0\xff\xfe\0\x01")
    Path("in/link.txt").symlink_to("nowhere")
    os.mkfifo("in/pipe")
    Path(os.fsdecode(b"in/z\xff.txt")).write_text("From Zoe")
    done = batch("in", "-o", "t.xlsx")
    assert done.returncode == 1 and "binary.bin: failed: cannot attach" in done.stderr
    assert column("t.xlsx", "status") == ["failed", "done", "failed", "failed", "failed"]
    causes = "binary.bin: it is", "", "broken link", "not an ordinary file", "name is not UTF-8"
    assert all(cause in (reason or "") for cause, reason in zip(causes, column("t.xlsx", "reason"), strict=True))
    write("in/binary.bin", "From Bob")
    batch("in", "-o", "t.xlsx")
    assert column("t.xlsx", "vendor")[:2] == ["Bob", "Ann"] and len(server.requests) == 2


def test_a_column_names_files_beside_the_batch_file(server):
    write("jobs/a.txt", "From Ann"), write("jobs/more/\u00e4.txt", "From Bob"), write("jobs/c;\u00e9.txt", "From Cy")
    write("secret.txt", "From Secret"), write("terms.txt", "From Us")
    cells = [
        "a.txt",
        "a.txt; more\\\u00e4.txt",
        '["more/a\u0308.txt"]',
        "c;\u00e9.txt",
        "aa.txt",
        "../secret.txt",
        "more",
    ]
    with Path("jobs/list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Attachments", "Status"], *([cell, "new"] for cell in cells)])
    batch("jobs/list.csv", "Read it.", "--attach", "terms.txt", "-o", "t.csv")
    rows = table("t.csv")
    assert [row["vendor"] for row in rows] == ["Ann+Us", "Ann+Bob+Us", "Bob+Us", "Cy+Us", "", "", ""]
    assert list(rows[0].items())[:4] == [
        ("id", "1"),
        ("attachments", "a.txt"),
        ("input.status", "new"),
        ("status", "done"),
    ]
    for row, cause in zip(rows[4:], ["'a.txt'", "leaves the batch file's folder", "is a folder"], strict=True):
        assert row["status"] == "failed" and cause in row["reason"]


def test_an_input_named_attachments_stays_an_input(server):
    write_crew(server, inputs={"attachments": "str"}, instructions="Listed: {attachments}")
    write("a.txt", "From Ann")
    done = batch(write("t.jsonl", '{"task": "Read.", "attachments": "a.txt"}'))
    assert json.loads(done.stdout)["output"]["vendor"] == "unseen" and "a.txt" in server.requests[0].text


AWKWARD = {
    "=1+1": "=HYPERLINK(A1)",
    "status": "@SUM(1)",
    "error": "#N/A",
    "zip": "00123",
    "iban": "12345678901234567890",
    "serial": 12345678901234567890,
    "tiny": 1e-12,
    "owed": -1234567.89,
    "paid": False,
    "name": "日本語 مرحبا 😀",
    "note": "one\r\ntwo\x07\ufffe",
    "tags": ["a", "b"],
    "lines": [{"what": "tea", "price": {"value": 3, "page": 1}}, {"what": "jam", "codes": [1, 2]}],
    "long": "😀" * 20_000,
}


def test_cells_keep_their_values_and_none_is_a_formula(server):
    write_crew(server, {"data": "dict"})
    server.script = lambda request: json.dumps({"data": AWKWARD})
    write("in/=a.txt", "From Ann")
    assert "cut at Excel's limit" in (said := batch("in", "-o", "t.xlsx").stderr) and "data.long in row 2" in said
    assert {cell.data_type for row in load_workbook("t.xlsx").active for cell in row} == {"s", "n", "b"}
    (row,) = table("t.xlsx")
    changed = {
        "serial": "12345678901234567890",
        "note": "one\ntwo\\x07\\ufffe",
        "tags": "a\nb",
        "lines": "what: tea; price.value: 3; price.page: 1\nwhat: jam; codes: [1, 2]",
        "long": "😀" * 16_380 + "… [cut]",
    }
    assert {name: row[f"data.{name}"] for name in AWKWARD} == AWKWARD | changed and row["file"] == "=a.txt"

    assert "in data.zip, data.iban, data.serial; an .xlsx keeps" in batch("in", "-o", "t.csv").stderr
    (row,) = table("t.csv")
    in_csv = {"=1+1": "'=HYPERLINK(A1)", "status": "'@SUM(1)", "tiny": "0.000000000001", "owed": "-1234567.89"}
    in_csv |= {"paid": "FALSE", "note": "one\ntwo\\x07\ufffe", "long": AWKWARD["long"]}
    assert {name: row[f"data.{name}"] for name in AWKWARD} == AWKWARD | changed | in_csv and row["file"] == "'=a.txt"
    assert len(server.requests) == 1


def test_rows_of_other_shapes_share_their_columns_and_no_header_is_a_formula(server):
    write_crew(server, "dict")
    outputs = [{"total": None, "=A1": 1, "status": "paid"}, {"total": {"value": 2}}, {"total": {"page": 3}}]
    server.script = [json.dumps(each) for each in outputs]
    tasks = write("t.txt", "a\nb\nc")
    for file, header in ("t.csv", "'=A1"), ("t.xlsx", "=A1"):
        assert batch(tasks, "-o", file, "--concurrency", "1").returncode == 0
        assert list(table(file)[0])[5:-1] == ["total.value", "total.page", header, "output.status"]
    assert {cell.data_type for cell in load_workbook("t.xlsx").active[1]} == {"s"}


def test_an_earlier_table_outlives_a_batch_that_fails_early(server):
    write("in/a.txt", "From Ann"), write("t.csv", "earlier")
    server.script = lambda request: Status(401)
    assert "t.csv was left as it was" in batch("in", "-o", "t.csv").stderr
    keyless = batch("in", "-o", "t.csv", "-m", "anthropic:claude-sonnet-5-5", "--run-id", "keyless")
    assert keyless.returncode == 2 and "ANTHROPIC_API_KEY" in keyless.stderr
    server.script, server.requests = lambda request: Fault.STALL, []
    with forked.Popen([*MOOT, "run", "crew.yaml", "--batch", "in", "-o", "t.csv"]) as process:
        while not server.requests:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and Path("t.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["t.csv", "-o", "t.csv"], "one of the batch's own files"),
        (["t.csv", "-o", "out.json"], "a table is .csv or .xlsx"),
        (["t.csv", "-o", "nowhere/out.csv"], "its folder does not exist"),
        (["t.csv", "Another task"], "takes the place of a TASK"),
        (["blank.csv"], "blank.csv:3: it has no attachments"),
        (["empty"], "holds no files"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_spent(server, arguments, complaint):
    write("t.csv", "task\nRead."), write("empty/.hidden", ""), write("blank.csv", "id,attachments\n1,t.csv\n2,")
    done = batch(*arguments)
    assert done.returncode == 2 and complaint in done.stderr and not server.requests
