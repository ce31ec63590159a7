import os
import sys
import threading

import pytest
from installing import npm_registry, tarball, wheel


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "2.0"):
        wheel(folder, "lib", version, files={f"lib/only_{version[0]}.py": ""})
    wheel(folder, "first", requires=["shared", 'elsewhere ; sys_platform == "win32"'])
    wheel(folder, "second")
    wheel(folder, "shared")
    wheel(folder, "elsewhere")
    wheel(folder, "sharer", requires=["shared"])
    wheel(folder, "portable", requires=['elsewhere ; sys_platform == "win32"', 'first ; python_version < "3"'])
    wheel(folder, "modern", requires=["lib>=2"])
    wheel(folder, "flexible", requires=['first ; extra == "all"'], extras=["all"])
    wheel(folder, "greedy", requires=["flexible[all]"])
    for name in ("one", "two"):
        wheel(folder, name, files={f"space/{name}.py": "", f"{name}.pth": "#\n"})
    return folder


@pytest.fixture(scope="session")
def registry():
    server = npm_registry(
        [
            tarball("lib"),
            tarball("lib", "2.0.0"),
            tarball("shared"),
            tarball("first", dependencies={"shared": "^1.0.0"}),
            tarball("@team/second"),
            tarball("sharer", dependencies={"shared": "1.x"}),
            tarball("modern", peerDependencies={"lib": ">= 2"}),
            tarball("ancient", dependencies={"lib": "~1.0.0"}),
            tarball("easy", peerDependencies={"first": "*"}, peerDependenciesMeta={"first": {"optional": True}}),
        ]
    )
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture(autouse=True)
def installers(monkeypatch, harness, wheels, registry):
    """A home with no caches yet, and no settings but those that lead to the test's own packages."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_", "NPM_", "VIRTUAL_ENV", "XDG_CACHE", "XDG_CONFIG", "PYTHONDONT")):
            monkeypatch.delenv(name)
    settings = {
        "HOME": harness.outside,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": wheels,
        "UV_OFFLINE": 1,
        "UV_NO_SYSTEM_CONFIG": 1,
        "UV_FIND_LINKS": wheels,
        "UV_PYTHON": os.path.realpath(sys.executable),
        "npm_config_registry": f"http://{registry}/",
        "npm_config_globalconfig": os.devnull,
        "npm_config_audit": "false",
        "npm_config_fetch_retries": 0,
        "npm_config_update_notifier": "false",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
