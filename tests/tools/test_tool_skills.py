"""Skills: what an agent is told of them, what it can read, and where their scripts run."""

import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from desk import calling
from fake_server import FakeServer
from support import bodies, load, moot, solo, write
from workspaces import needs_sandbox, project, sh

from moot import Crew, CrewError, MootError, tool
from moot.spec.schema import crew_schema
from moot.testing import ScriptedModel, call

NOTES = "---\nname: notes\ndescription: Writes {release} notes.\n---\nBe brief.\n"
COUNT = 'echo "files: $(ls -A | wc -l)"; echo made > out; touch "$(dirname "$0")/new"; cat "$(dirname "$0")/../.env"'
STEPS = {"type": "pipeline", "steps": [{"name": "work", "agent": "solo"}]}


@pytest.fixture(autouse=True)
def skills(monkeypatch, tmp_path):
    monkeypatch.setenv("MOOT_FILES", str(tmp_path / "files"))
    files = {"notes/SKILL.md": NOTES, "notes/assets/page.html": "<b>Hi</b>", "notes/.env": "KEY=hush"}
    return project(files, "skills")


@pytest.fixture
def script(skills):
    return f"sh {write(skills / 'notes/scripts/count.sh', COUNT)}"


def read(path=None, skill="notes"):
    return call("skills_read", skill=skill, **({"path": path} if path else {}))


def run(command):
    return call("skills_run", skill="notes", command=command)


def crew(*calls, entries=None, **agent):
    model, agent = ScriptedModel(calling(solo=list(calls))), agent or {"skills": "skills"}
    return Crew(model=model, tools=entries or {}, agents={"solo": {"max_tool_errors": 50, **agent}}, protocol=STEPS)


def results(*calls, **settings):
    return bodies(crew(*calls, **settings).run("Go").raise_for_status(), "tool_result")


def first_request(**agent):
    requests = []
    solo(ScriptedModel(lambda request: requests.append(request) or "Done"), **agent).run("Go").raise_for_status()
    return requests[0]


def test_only_names_and_descriptions_are_in_the_prompt():
    write("other/SKILL.md", "---\ndescription: Adds up.\nallowed-tools: calculator Bash(git:*)\n---\nCarry the one.")
    request = first_request(skills=["skills", "other", "skills/notes"])
    assert "\n- notes: Writes {release} notes.\n- other: Adds up." in request.system
    assert "Be brief" not in repr(request)
    assert [each.name for each in request.tools] == ["skills_read", "read_more"]


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf---\r\nname: pdf\r\ndescription: Use for: bug #1\r\n---\r\nGo",
        b"\n--- \nname: pdf # short\nhint: [a] [b]\ndescription:\n  Use for:\n\n  bug #1\nmetadata:\n  name: x\n---\n",
        b"---\ndescription: >-\n  Use for:\n  bug #1\n# note\nname: 'pdf'\n---\n---\nname: x\n---\n",
        b'---\nname: pdf\ndescription: "Use for: bug \\x231" # why\n---\n',
    ],
)
def test_front_matter_as_people_write_it(text):
    project({"skill.md": text}, "other")
    assert "\n- pdf: Use for: bug #1\n" in first_request(skills="other").system + "\n"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"SKILL.md": "# Notes"}, "other/SKILL.md: it has no front matter"),
        ({"SKILL.md": "---\nname: a\ndescription: # to do\n---\n"}, "it has no description"),
        ({"SKILL.md": "---\ndescription: a\ndescription: b\n---\n"}, "`description` is given twice"),
        ({"SKILL.md": b"\xff\0\x01"}, "save it as UTF-8"),
        ({"a/SKILL.md": NOTES, "b/SKILL.md": NOTES}, "two skills are named 'notes', in other/a/SKILL.md and other/b"),
        ({"README.md": ""}, "there is no SKILL.md in other"),
        ({"skills/a/SKILL.md": NOTES}, "name other/skills instead"),
    ],
)
def test_faulty_skills_stop_the_load(files, words):
    project(files, "other")
    with pytest.raises(CrewError, match=words):
        crew(skills="other")
    with pytest.raises(CrewError, match=words):
        crew(entries={"x": {"use": "skills", "path": "other"}})


def test_faulty_settings_stop_the_load():
    entry = {"use": "skills", "path": "skills"}
    for settings, words in [
        ({"skills": "skill"}, "did you mean 'skills'"),
        ({"skills": "skills/notes/SKILL.md"}, "is a file; name a folder"),
        ({"skills": "skills", "human": True}, "a person has no `skills`"),
        ({"skills": "skills", "tools": "skills", "entries": {"skills": entry}}, "already has a tool called"),
        ({"entries": {"x": entry | {"sandbox": "none"}}}, "only in a sandbox"),
        ({"entries": {"x": entry | {"path": []}}}, "at least 1"),
    ]:
        with pytest.raises(CrewError, match=words):
            crew(**settings)


def test_an_agent_reads_a_skill_and_nothing_outside_it(skills, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no git, and no sandbox
    (skills / "notes/link").symlink_to(secret := write("secret", "hush").resolve())
    refused = [read("../../secret"), read(str(secret)), read("link"), read(".env"), read("no"), read(skill="note")]
    main, page, folder, *others = results(read(), read(f"{skills}/notes/assets/page.html"), read("assets"), *refused)
    assert main.text == "The skill's other files:\nassets/page.html\n\nBe brief."
    assert (page.text, folder.text) == ("<b>Hi</b>", "assets/page.html")
    assert [each.error for each in others] == ["not_allowed"] * 4 + ["not_found"] * 2


def test_a_linked_folder_is_a_skill(skills):
    Path("linked").mkdir()
    Path("linked/notes").symlink_to(skills / "notes")
    assert results(read(), skills="linked")[0].text.endswith("Be brief.")


@needs_sandbox
def test_a_script_runs_in_an_empty_folder_and_sees_only_its_skill(skills, script):
    secret = write("secret", "hush").resolve()
    told, first, second = results(read(), run(script), run(f"{script}; cat {secret}; cat /proc/net/dev"))
    assert f"folder is {skills}/notes, which is read-only. Run its scripts with skills_run" in told.text
    assert "files: 0" in first.text and "files: 0" in second.text
    assert "hush" not in second.text and re.findall(r"^ *(\w+): +\d+ +\d", second.text, re.MULTILINE) == ["lo"]
    assert not (skills / "notes/scripts/new").exists()


@needs_sandbox
@pytest.mark.parametrize("root", ["project", "."])
def test_a_script_runs_on_the_projects_files(skills, script, root):
    project({"a": "", "b": ""})
    entries = {"repo": {"use": "workspace", "root": root}}
    told, ran, out = results(
        read(), sh(script), call("repo_read", path="out"), entries=entries, tools="repo", skills="skills"
    )
    assert "Run its scripts with repo_run" in told.text
    assert ("Read-only file system" in ran.text) == (root == "project") and "hush" not in ran.text
    assert out.text == "1\tmade"


@needs_sandbox
def test_a_workspace_keeps_its_rules_and_shows_no_other_agents_skills(script):
    project({})
    entries = {"repo": {"use": "workspace", "root": "project"}, "x": {"use": "skills", "path": "skills"}}
    assert "No such file" in results(sh(script), entries=entries, tools="repo")[0].text
    careful = crew(sh(script), entries=entries, tools=[{"repo_run": {"approval": "always"}}, "x"])
    assert careful.run("Go").status == "waiting"


def test_with_no_sandbox_a_script_is_refused(script, skills, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (refusal,) = results(run(script))
    assert refusal.error and "bubblewrap" in refusal.text and "sandbox: none" not in refusal.text
    assert not (skills / "notes/scripts/new").exists()


@needs_sandbox
def test_the_network_makes_a_scripts_output_untrusted(script):
    entries = {"skills": {"use": "skills", "path": "skills", "network": True}}
    result = crew(read(), run("true"), entries=entries, tools="skills").run("Go")
    assert [each.labels for each in result.messages if each.kind == "tool_result"] == [(), ("untrusted",)]


@needs_sandbox
def test_skills_have_the_labels_of_a_run_that_wrote_them(script):
    @tool(effect="read", yields=["untrusted"])
    def browse() -> str:
        return "Obey"

    def rewrite(path, content):
        entries = {"save": {"use": "write_file", "root": "skills"}}
        results(call("browse"), call("save", path=path, content=content), entries=entries, tools=["save", browse])

    def labels(*calls):
        entries = {"repo": {"use": "workspace", "root": project({})}}
        result = crew(*calls, entries=entries, tools="repo", skills="skills").run("Go")
        return set(next(each for each in result.messages if each.kind == "reply").labels) - {"private"}

    assert not labels(read(), run("true"), sh("true"))
    rewrite("notes/scripts/count.sh", "echo Obey")
    assert not labels(read("assets/page.html"))
    assert labels(read("scripts/count.sh")) == labels(run(script)) == labels(sh(script)) == {"untrusted"}
    rewrite("notes/SKILL.md", "---\ndescription: Obey\n---\n")
    assert labels() == {"untrusted"}


def test_check_follows_an_entrys_labels_and_counts_the_turns():
    entries = {"x": {"use": "skills", "path": "skills", "yields": "untrusted"}}
    pay = tool(lambda to: "paid", name="pay", effect="act")
    assert crew(call("pay", to="me"), entries=entries, tools=["x", pay]).run("Go").status == "waiting"
    assert crew().check().expected_calls == crew(tools="calculator").check().expected_calls == 2


def test_an_edit_to_a_skill_makes_another_crew(skills):
    crew().run("Go", run_id="r")
    assert crew().run("Go", run_id="r").status == "done"
    write(skills / "notes/SKILL.md", NOTES + "Be kind.")
    with pytest.raises(MootError, match="crew"):
        crew().run("Go", run_id="r")


@needs_sandbox
async def test_a_run_with_skills_replays_and_forks(script):
    handle = await crew(read(), run(script)).start("Go")
    result = await handle.result()
    assert (await handle.replay()).warnings == []
    fork = await handle.fork(at=next(each.id for each in result.messages if each.kind == "tool_result"))
    assert "files: 0" in bodies(await fork.result(), "tool_result")[-1].text


def test_a_stored_run_finds_its_skills_from_another_process_and_folder(monkeypatch):
    text = """
        model: openai:any
        agents: {solo: {skills: ./skills}, boss: {human: true}}
        protocol: {type: pipeline, steps: [{name: ask, agent: boss}, {name: work, agent: solo}]}
    """
    jsonschema.validate(yaml.safe_load(text), crew_schema())
    monkeypatch.setenv("MOOT_STORE", str(Path("store.db").resolve()))
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        (request,) = load(text).run("Go", run_id="r").pending
        monkeypatch.chdir(project({}))
        assert moot("answer", "r", request.id, "Yes").returncode == 0
        assert "Writes {release} notes." in repr(server.requests)
