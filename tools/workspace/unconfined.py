"""`sandbox: none`: an ordinary process, which can do whatever its user can."""

from __future__ import annotations

import os
import subprocess
from tempfile import TemporaryDirectory

from typing_extensions import override

from .launcher import SHELL, Launcher, kill_group
from .mount_points import MountPoints


class Unconfined(Launcher):
    """Runs a command in the copy, at the copy's own path, with links in place of mounts."""

    @override
    def start(self) -> subprocess.Popen[bytes]:
        job = self.job
        points = self.cleanup.enter_context(MountPoints(job.folder))
        for mount in job.mounts:
            if mount.kind == "read_only" and job.at in mount.target.parents:
                points.link(mount.target.relative_to(job.at), mount.source)
        home = self.cleanup.enter_context(TemporaryDirectory(prefix="moot-", ignore_cleanup_errors=True))
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "TMPDIR": home}
        return self.spawn(SHELL, env, cwd=job.folder)

    @override
    def kill(self, process: subprocess.Popen[bytes]) -> None:
        kill_group(process)
