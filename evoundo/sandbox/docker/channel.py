"""The helper in a container. It is root there, to mount and to observe; a command keeps none of that.

`docker` is slow to import, so this module is imported only when a container starts.
"""

from __future__ import annotations

import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from docker import DockerClient, from_env
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount

from evoundo.sandbox import terminal
from evoundo.sandbox.channel import Channel, helper_arguments
from evoundo.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Request

LABEL = "evoundo.sandbox"
# The image's own, which a folder of this machine must not cover.
_SYSTEM = ("bin", "dev", "etc", "lib", "lib64", "proc", "run", "sbin", "sys", "usr")


def start_container(workspace: Workspace, image: str, root: Path | None, writable: Sequence[str]) -> Channel:
    shutil.copytree(Path(__file__).parents[1] / "inside", f"{workspace.path}/helper/inside")
    # With the harness's neighbours in sight, `..` means what it means here. The harness itself is covered in each run.
    neighbours = root and root.parent.parts[1:2] and root.parts[1] not in _SYSTEM and str(root.parent) != "/var"
    shared = {str(root.parent): True} if root and neighbours else {}
    try:
        return ContainerChannel(
            from_env(), workspace, image, shared | dict.fromkeys([workspace.path, *writable], False)
        )
    except DockerException as error:
        reason = getattr(error, "explanation", None) or "no Docker engine answers"
        raise OSError(reason) from error


class ContainerChannel(Channel):
    """The channel is the container's stdin. When that closes, also by a kill of the guard, the engine removes it."""

    def __init__(self, client: DockerClient, workspace: Workspace, image: str, read_only: dict[str, bool]) -> None:
        try:
            client.images.get(image)
        except ImageNotFound:
            raise OSError(f"the engine has no image {image}: run `docker pull {image}`") from None
        self._client, self._frames, self._errors = client, bytearray(), bytearray()
        configuration = client.api.create_host_config(
            auto_remove=True,
            network_mode="none",
            cap_add=["SYS_ADMIN", "SYS_PTRACE", "NET_ADMIN"],
            security_opt=["apparmor=unconfined", "label=disable"],
            log_config=LogConfig(type="none"),
            mounts=[Mount(path, path, "bind", read_only=flag) for path, flag in read_only.items()],
        )
        self._id = client.api.create_container(
            image,
            helper_arguments(f"{workspace.path}/helper", "namespaces", workspace.path),
            entrypoint=["python3", "-B"],
            user="0",
            hostname="localhost",
            working_dir="/",
            stdin_open=True,
            labels=[LABEL],
            host_config=configuration,
            use_config_proxy=False,
        )["Id"]
        try:
            self._attachment = client.api.attach_socket(self._id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            connection = getattr(self._attachment, "_sock", self._attachment)
            if not isinstance(connection, socket.socket):
                raise OSError("the engine must be on this machine, to see its folders")
            connection.settimeout(None)
            super().__init__(connection)
            client.api.start(self._id)
        except BaseException:
            self._remove()
            raise

    def close(self) -> None:
        super().close()
        self._attachment.close()
        self._remove()

    @contextmanager
    def run_on_terminal(self, request: Request) -> Iterator[None]:
        streams = terminal.window_size() if terminal.is_interactive() else "pipes"
        with terminal.handed_over(self.send, relayed=True):
            self.send("run", {**request, "terminal": streams})
            with terminal.relayed_input(self.send):  # after the request: the helper drops keys that come before it
                yield

    def _remove(self) -> None:
        with suppress(DockerException, OSError):  # the engine may be removing it already
            self._client.api.remove_container(self._id, force=True)
        with suppress(DockerException, OSError):
            self._client.api.wait(self._id, timeout=30, condition="removed")
        self._client.close()

    def _payload(self, data: bytes) -> bytes:
        """The engine frames each piece with eight bytes: its stream, and its length."""
        frames, payload = self._frames, bytearray()
        frames += data
        while len(frames) >= (end := 8 + int.from_bytes(frames[4:8], "big")):
            (payload if frames[0] == 1 else self._errors).extend(frames[8:end])
            del frames[:end]
        return bytes(payload)

    def _stderr(self) -> str:
        return self._errors.decode(errors="replace")
