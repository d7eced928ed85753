"""Real commands in the sandbox. Each test of a limit is small enough to be harmless if the limit failed."""

import asyncio
import os
import shlex
import socket
import subprocess
import sys
import uuid
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import forked
import psutil
import pytest

from moot import CrewError, ToolError
from moot.tools.workspace.sandbox import Finished, Sandbox

# To try a container engine too: SANDBOX_ENGINE=podman SANDBOX_IMAGE=<an image with bash and python3>
ENGINE = os.environ.get("SANDBOX_ENGINE")
KINDS = {"bubblewrap": {}, "none": {"sandbox": "none"}}
if ENGINE:
    KINDS[ENGINE] = {"sandbox": ENGINE, "image": os.environ["SANDBOX_IMAGE"]}
everywhere = pytest.mark.parametrize("box", KINDS, indirect=True)
confined = pytest.mark.parametrize("box", [kind for kind in KINDS if kind != "none"], indirect=True)


class Box:
    """A project, its copy, and a way to run commands there."""

    def __init__(self, top, settings):
        self.top, self.at, self.folder, self.settings = top, top / "home/project", top / "copies/one", settings
        self.at.mkdir(parents=True)
        self.folder.mkdir(parents=True)

    async def __call__(self, command, shared=(), hidden=(), seconds=30, **settings):
        sandbox = Sandbox(**self.settings, **settings)
        hidden = [self.top / "home", self.folder.parent, Path.home(), *hidden]
        return await sandbox.execute(
            command, folder=self.folder, at=self.at, shared=shared, hidden=hidden, seconds=seconds
        )

    def files(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*"))


@pytest.fixture
def box(request, tmp_path):
    settings = KINDS[getattr(request, "param", "bubblewrap")]
    try:
        Sandbox(**settings).check_sandbox()
    except CrewError as error:
        if os.environ.get("REQUIRE_SANDBOX"):
            raise
        pytest.skip(str(error))
    return Box(tmp_path, settings)


@pytest.fixture
def nap():
    """A `sleep` that can be told from any other on the machine."""
    return f"sleep 20.{uuid.uuid4().int % 10**12}"


def alive(text):
    return [each for each in psutil.process_iter(["cmdline"]) if text in " ".join(each.info["cmdline"] or ())]


def plant(path, text="planted-text"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def python(box, code):
    """A command and the settings that run some Python, whether or not the system has one."""
    if "image" in box.settings:
        return {"command": f"python3 -c {shlex.quote(code)}"}
    return {"command": f"{sys.executable} -S -c {shlex.quote(code)}", "read_only": sys.prefix}


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


@everywhere
async def test_a_command_gives_its_output_in_order_and_its_exit_code(box):
    finished = await box("echo 'one $x'; echo two >&2; cat; [[ a ]] && echo three > made; exit 3")
    assert finished == Finished(3, "one $x\ntwo\n")
    assert finished.text == "one $x\ntwo\n[Exit code 3.]"
    assert (box.folder / "made").read_text() == "three\n"
    assert (await box("true")).text == "[No output. Exit code 0.]"
    assert (await box("echo 'unclosed")).exit_code == 2


@confined
async def test_it_writes_only_in_its_copy_and_a_private_tmp(box):
    name = uuid.uuid4().hex
    places = f"/ /usr /etc /dev . .. ~ /dev/shm {box.top}"
    finished = await box(f"pwd; for place in {places}; do touch $place/{name} 2>/dev/null && echo $place; done")
    assert {"/", "/usr", "/etc"}.isdisjoint(finished.output.split())
    assert {str(box.at), ".", "/tmp"} <= set(finished.output.split())
    assert list(box.top.rglob(name)) == [box.folder / name]
    assert not Path("/tmp", name).exists()
    assert (await box(f"ls /tmp/{name}")).exit_code != 0


async def test_it_sees_no_other_files(box):
    paths = [plant(box.top / "outside"), plant(box.at / ".env"), plant(box.top / "copies/two/file")]
    paths += [Path("/etc/shadow"), Path("/etc/ssh"), Path("/etc/ssl/private"), Path("/var"), Path("/run"), __file__]
    finished = await box(f"ls -d {shlex.join(map(str, paths))} 2>/dev/null; ls -d /usr/bin")
    assert finished.output == "/usr/bin\n"


@confined
async def test_hidden_paths_stay_hidden_inside_mounted_ones(box):
    tools, modules = box.top / "tools", box.at / "node_modules"
    hidden = [plant(tools / ".env"), plant(tools / "store/runs.db").parent, plant(modules / "a/.env")]
    hidden += [plant(box.at / ".env"), tools / "missing"]
    for path in (tools / "a", tools / "store/wanted/b", modules / "a/c"):
        plant(path, "seen\n")
    finished = await box(
        f"find {tools} . -type f -exec cat {{}} + 2>/dev/null; cat .env {tools}/.env 2>/dev/null",
        read_only=[tools, tools / "store/wanted"],
        shared=[modules, box.at / ".env"],
        hidden=hidden,
    )
    assert finished.output == "seen\n" * 3


async def test_a_path_inside_a_system_folder_can_be_hidden(box):
    assert await box("ls /usr/share", hidden=[Path("/usr/share")]) == Finished(0, "")


async def test_the_copy_may_appear_inside_a_system_folder(box):
    box.at = Path("/usr/share")
    plant(box.folder / "mine")
    assert (await box("pwd; ls", hidden=list(box.at.iterdir())[:3])).output == "/usr/share\nmine\n"


@everywhere
async def test_shared_paths_are_usable_and_leave_nothing_behind(box):
    shared = [plant(box.at / "web,1/node_modules/a", "a").parent, plant(box.at / "data/b", "b")]
    finished = await box("cat web,1/node_modules/a data/b; touch data/new", shared=[*shared, box.at / "gone"])
    assert finished == Finished(0, "ab")
    assert box.files() == ["data", "data/new"]


@confined
async def test_shared_and_read_only_paths_cannot_be_changed(box):
    one, two = plant(box.at / "modules/a"), plant(box.at / "tests/b")
    await box("echo x > modules/a; echo x > tests/b; rm -rf modules tests", shared=[one.parent], read_only=two.parent)
    assert one.read_text() == two.read_text() == "planted-text"


@everywhere
@pytest.mark.parametrize("link", ["web", "web/modules"])
async def test_a_link_at_a_mount_point_leads_nowhere(box, link):
    outside = box.top / "outside"
    outside.mkdir()
    (box.folder / link).parent.mkdir(exist_ok=True)
    (box.folder / link).symlink_to(outside)
    shared = [plant(box.at / "web/modules/a").parent]
    assert (await box(f"ls -A {outside} 2>/dev/null; rm {link}", shared=shared)) == Finished(0, "")
    assert list(outside.iterdir()) == []
    assert (await box("cat web/modules/a", shared=shared)).output == "planted-text"


@everywhere
async def test_tidying_up_follows_a_moved_folder_and_no_link(box):
    (box.top / "outside/modules").mkdir(parents=True)
    plant(box.folder / "web/index")
    await box(f"mv web moved; ln -s {box.top}/outside web", shared=[plant(box.at / "web/modules/a").parent])
    assert (box.top / "outside/modules").is_dir()
    assert list((box.folder / "moved").iterdir()) == [box.folder / "moved/index"]


async def test_a_shared_link_is_followed_only_to_a_read_only_path(box):
    elsewhere = plant(box.top / "home/keys/a").parent
    (box.at / "modules").symlink_to(elsewhere)
    assert (await box("cat modules/a", shared=[box.at / "modules"])).exit_code == 1
    assert (await box("cat modules/a", shared=[box.at / "modules"], read_only=elsewhere)).output == "planted-text"


async def test_a_virtual_environment_works_with_an_interpreter_under_home(box):
    environment, local = box.at / ".venv", box.top / "home/.local"
    venv.create(environment, symlinks=True)
    plant(local / "share/token")
    (local / "bin").mkdir()
    (local / "bin/python").symlink_to((environment / "bin/python").resolve())
    (environment / "bin/python").unlink()
    (environment / "bin/python").symlink_to(local / "bin/python")
    command = f"python -c 'import sys, zlib; print(sys.prefix)'; cat {local}/share/token 2>/dev/null"
    assert (await box(command, shared=[environment])).output == f"{environment}\n"
    assert (await box(command, read_only=environment)).output == f"{environment}\n"


async def test_a_made_up_virtual_environment_opens_nothing(box):
    private = plant(box.top / "home/private/lib/python3.12/os.py")
    plant(box.top / "home/private/bin/python")
    plant(box.folder / ".venv/pyvenv.cfg", f"home = {box.top}/home/private/bin")
    plant(box.at / ".venv/file")
    assert (await box(f"cat {private}", shared=[box.at / ".venv"])).exit_code == 1
    plant(box.at / ".venv/pyvenv.cfg", f"home = {box.top}/home/private/bin")
    private = private.rename(private.with_name("key"))  # so it is no Python installation
    assert (await box(f"cat {private}", shared=[box.at / ".venv"])).exit_code == 1


@confined
async def test_it_has_no_network_unless_given_one(box, monkeypatch):
    monkeypatch.chdir(box.top)  # a socket's path must be short
    abstract = f"\0{uuid.uuid4().hex}"
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server("socket", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        addresses = [(2, server.getsockname()), (1, f"{box.top}/socket"), (1, abstract)]
        code = f"import socket\nfor kind, to in {addresses}: print(socket.socket(kind).connect_ex(to) == 0)"
        assert (await box(**python(box, code))).output.split() == ["False"] * 3
        if "image" not in box.settings:
            assert (await box(**python(box, code), network=True)).output.split()[:2] == ["True", "False"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the number of keyctl is this processor's")
async def test_calls_that_reach_past_namespaces_are_refused(box):
    code = "import ctypes; c = ctypes.CDLL(None); print(c.socket(40, 1, 0), c.syscall(250, 0, -2, 1))"
    assert (await box(**python(box, code))).output == "-1 -1\n"


@confined
async def test_it_has_no_privilege_terminal_or_variable_of_ours(box, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "planted-text")
    assert "planted-text" not in (await box("env; cat /proc/*/environ /proc/*/cmdline")).output
    status = (await box("cat /proc/self/status")).output
    assert "CapEff:\t0000000000000000" in status and "CapBnd:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    finished = await box("test -w /proc/sys/kernel/core_pattern || (: </dev/tty) 2>/dev/null || readlink /dev/fd/0")
    assert finished.output == "/dev/null\n"


@everywhere
async def test_variables_reach_only_the_command_and_secrets_do_not_come_back(box, monkeypatch):
    secret = uuid.uuid4().hex
    monkeypatch.setenv("OUR_KEY", secret)
    env = {"KEY": "${OUR_KEY}", "ODD": "it's\n$(two) lines"}
    command = 'echo "$KEY ${#KEY} $ODD"; touch up; until [ -e go ]; do sleep 0.01; done'
    running = asyncio.create_task(box(command, env=env))
    await until((box.folder / "up").exists)
    assert alive(secret) == []
    for child in psutil.Process().children():
        with suppress(psutil.AccessDenied, psutil.NoSuchProcess):
            assert "KEY" not in child.environ()
    (box.folder / "go").touch()
    assert (await running).output == "${OUR_KEY} 32 it's\n$(two) lines\n"


@everywhere
async def test_the_time_limit_keeps_what_was_printed(box, nap):
    finished = await box(f"echo started; trap '' TERM; {nap}", seconds=1)
    assert (finished.limit, finished.output) == ("time", "started\n")
    assert "ran out of time" in finished.text


@confined
async def test_memory_is_counted_over_all_processes(box):
    code = "import os, time; os.fork(); os.fork(); held = b'x' * 60_000_000; time.sleep(25)"
    assert (await box(**python(box, code), max_memory_mb=100)).limit == "memory"


@confined
async def test_memory_that_is_shared_or_only_reserved_is_not_held_against_it(box):
    code = "import mmap, os, time; reserved = mmap.mmap(-1, 10**9); held = b'x' * 40_000_000\n"
    code += "os.fork(); os.fork(); time.sleep(0.15)"
    assert await box(**python(box, code), max_memory_mb=100) == Finished(0, "")


@pytest.mark.parametrize("files", ["/tmp/a", "/dev/shm/a", "/tmp/a /dev/shm/a"])
async def test_files_in_memory_count_as_memory(box, files):
    size = 60 // len(files.split())
    assert (await box(f"head -c {size}M /dev/zero | tee {files} >/dev/null", max_memory_mb=40)).limit == "memory"


async def test_processes_are_limited(box, nap):
    assert (await box(f"for i in $(seq 300); do {nap} & done; wait", max_processes=50)).limit == "processes"
    assert alive(nap) == []


@everywhere
@pytest.mark.parametrize("files", ["one", "many"])
async def test_writing_to_disk_is_limited(box, files, monkeypatch):
    """The meter goes by free space, so it misses a write while another test deletes as much."""

    def free_space(meter):
        with suppress(FileNotFoundError):
            return -(box.folder / "a").stat().st_size
        return 0

    command = "for each in a b c d e; do head -c 20M /dev/zero | split -b 1M - $each; sleep 1; done"
    if files == "one":  # it has only one chance, so it gets a disk to itself
        command = "head -c 60M /dev/zero > a"
        monkeypatch.setattr("moot.tools.workspace.limits.DiskMeter._free_space", free_space)
    assert (await box(command, max_disk_mb=10)).limit == "disk"
    assert max(path.stat().st_size for path in box.folder.iterdir()) <= 20_000_000
    assert await box("rm ./*", max_disk_mb=10) == Finished(0, "")


async def test_what_others_write_to_the_disk_is_not_held_against_it(box):
    running = asyncio.create_task(box("touch up; until [ -e go ]; do sleep 0.01; done", max_disk_mb=1))
    await until((box.folder / "up").exists)
    (box.top / "other").write_bytes(bytes(5_000_000))
    (box.folder / "go").touch()
    assert await running == Finished(0, "")


async def test_output_is_limited(box):
    finished = await box("yes 'a line of a hundred or so characters' | head -c 200M; sleep 5")
    assert finished.limit == "output" and len(finished.output) < 16_200


@pytest.mark.parametrize("lines", [10_000, 200_000])
async def test_long_output_keeps_its_head_and_a_longer_tail(box, lines):
    whole = "".join(f"{number + 1}\n" for number in range(lines))
    head, _, rest = (await box(f"seq {lines}")).output.partition("\n[About ")
    note, _, tail = rest.partition("\n")
    assert whole.startswith(head + "\n") and whole.endswith("\n" + tail)
    assert 3_900 < len(head) <= 4_000 and 11_900 < len(tail) <= 12_000
    assert note.startswith(f"{len(whole) - len(head) - len(tail):,} characters are left out")


async def test_output_is_plain_text(box):
    finished = await box(r"printf '\033[1;31mred\033[0m\r\n10%%\r50%%\r\033[Kdone\n\033]0;title\a\xff\0é\n'")
    assert finished.output == "red\ndone\n\ufffdé\n"


def strays(nap):
    return f"setsid {nap} & nohup {nap} 2>/dev/null & ({nap} &); sleep 0.05; touch up"


@confined
@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_no_process_is_left(box, nap, ending):
    command = strays(nap) if ending == "exit" else f"{strays(nap)}; {nap}"
    shared = [plant(box.at / "modules/a").parent]
    running = asyncio.create_task(box(command, shared=shared, seconds=0.3 if ending == "timeout" else 30))
    if ending == "cancel":
        await until((box.folder / "up").exists)
        while running.cancel():  # however often it is cancelled
            await asyncio.sleep(0)
        assert running.cancelled()
    else:
        assert (await running).limit == ("time" if ending == "timeout" else None)
    assert alive(nap) == []
    assert "modules" not in box.files()


@confined
async def test_no_process_is_left_when_cancelled_while_starting(box, nap):
    for delay in (0, 0.002, 0.005, 0.01, 0.02):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(box(nap), delay)
        assert alive(nap) == alive(str(box.folder)) == []


@everywhere
async def test_no_process_is_left_when_we_are_killed(box, nap):
    is_confined = box.settings.get("sandbox") != "none"
    program = f"""
import asyncio, pathlib
from moot.tools.workspace.sandbox import Sandbox
folder = pathlib.Path({str(box.folder)!r})
asyncio.run(Sandbox(**{box.settings}).execute(input(), folder=folder, at=folder, shared=[], hidden=[], seconds=30))
"""
    with forked.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, text=True) as moot:
        print(f"{strays(nap) if is_confined else f'{nap} & touch up'}; {nap}", file=moot.stdin, flush=True)
        await until((box.folder / "up").exists)
        assert alive(nap)
        moot.kill()
    await until(lambda: not alive(nap))


@pytest.mark.parametrize("box", ["none"], indirect=True)
async def test_unconfined_a_background_child_is_killed_and_not_waited_for(box, nap):
    assert await box(f"{nap} & echo done", seconds=5) == Finished(0, "done\n")
    await until(lambda: not alive(nap))


def test_it_works_from_any_thread_and_leaks_no_descriptor(box):
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as threads:
        outputs = list(threads.map(lambda number: asyncio.run(box(f"echo {number}")).output, range(8)))
    assert outputs == [f"{number}\n" for number in range(8)]
    assert psutil.Process().num_fds() <= before


@confined
async def test_a_sandbox_that_cannot_start_is_no_exit_code(box):
    box.folder.rmdir()
    with pytest.raises(ToolError, match="The sandbox"):
        await box("true")


@pytest.mark.parametrize(("command", "problem"), [("a\0b", "NUL"), ("a" * 200_000, "too long")], ids=["NUL", "long"])
async def test_a_command_that_no_shell_could_take(tmp_path, command, problem):
    with pytest.raises(ToolError, match=problem):
        await Box(tmp_path, {})(command)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"sandbox": "docker"}, "needs an `image`"),
        ({"image": "python"}, "`image` goes with"),
        ({"env": {"A; b": "c"}}, "not a variable"),
        ({"env": {"API_KEY": "spelt-out"}}, "give the secret"),
        ({"env": {"A": "${NO_SUCH_VARIABLE}"}}, "NO_SUCH_VARIABLE is not set"),
        ({"read_only": "/no/such/folder"}, "take it out of `read_only`"),
        ({}, "`sandbox: docker`.*`sandbox: none`"),
        ({"sandbox": "podman", "image": "python"}, "podman is not installed"),
    ],
)
def test_bad_settings_name_the_remedy(settings, problem, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CrewError, match=problem):
        Sandbox(**settings).check_sandbox()


def test_blocked_user_namespaces_name_the_remedy(monkeypatch, tmp_path):
    plant(tmp_path / "bwrap", "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CrewError, match=r"uid map: Permission denied\n.*AppArmor.*`sandbox: none`"):
        Sandbox().check_sandbox()
