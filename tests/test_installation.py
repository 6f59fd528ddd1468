"""`make` on hosts with different interpreters, and the pinned dependency versions."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT_ROOT = Path(__file__).parents[1]
EXPECTED_VERSION = (PROJECT_ROOT / ".python-version").read_text().strip()
NEWER_VERSION = "3.99"
INTERPRETER_STUB = """\
#!/bin/sh
case "$*" in
    -c*) echo {version} ;;
    "-m venv --clear .venv")
        rm -rf .venv && mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
    "-m pip install"*)
        echo "$*" >> pip.log
        case "$*" in {failing_arguments}) exit 1 ;; esac
        for name in markov-bot pytest; do
            printf '#!/bin/sh\\necho %s on {version}\\n' $name > .venv/bin/$name
            chmod +x .venv/bin/$name
        done ;;
esac
"""


class Host:
    """A checkout, and a PATH that holds only basic tools and stub interpreters."""

    def __init__(self, directory):
        self.checkout, self.bin_directory = directory / "checkout", directory / "bin"
        shutil.copytree(PROJECT_ROOT / "scripts", self.checkout / "scripts")
        for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
            shutil.copy2(PROJECT_ROOT / name, self.checkout)
        self.venv = self.checkout / ".venv"
        self.bin_directory.mkdir()
        for tool in ("make", "sh", "cat", "chmod", "cp", "mkdir", "rm", "touch"):
            (self.bin_directory / tool).symlink_to(shutil.which(tool))

    def add_executable(self, name, script):
        path = self.bin_directory / name
        path.write_text(script)
        path.chmod(0o700)
        return path

    def add_interpreter(self, name, version, failing_arguments="none"):
        """Its pip fails for arguments that match the shell pattern `failing_arguments`."""
        script = INTERPRETER_STUB.format(version=version, failing_arguments=failing_arguments)
        return self.add_executable(name, script)

    def run_make(self, *arguments):
        return subprocess.run(
            ["make", "--silent", *arguments],
            cwd=self.checkout,
            env={"PATH": str(self.bin_directory)},
            capture_output=True,
            text=True,
            check=False,
        )


@pytest.fixture
def host(tmp_path):
    if os.name != "posix" or not shutil.which("make"):
        pytest.skip("requires make and a POSIX shell")
    return Host(tmp_path)


@pytest.mark.parametrize("default_version", [None, "3.9", NEWER_VERSION])
def test_unusable_python_gives_advice_and_next_run_recovers(host, default_version):
    if default_version:
        host.add_interpreter("python3", default_version, failing_arguments="*")
    host.add_executable(f"python{EXPECTED_VERSION}", "#!/bin/sh\nexit 127\n")  # inactive pyenv shim
    result = host.run_make("run")
    assert result.returncode and f"uv python install {EXPECTED_VERSION}" in result.stderr
    assert not host.venv.exists()

    host.add_interpreter(f"python{EXPECTED_VERSION}", EXPECTED_VERSION)
    assert host.run_make("run").stdout == f"markov-bot on {EXPECTED_VERSION}\n"


def test_newer_python_installs_only_wheels_and_is_replaced_when_one_is_missing(host):
    host.add_interpreter("python3", NEWER_VERSION, failing_arguments="*dev")
    assert host.run_make("run").stdout == f"markov-bot on {NEWER_VERSION}\n"
    assert "--only-binary :all:" in (host.checkout / "pip.log").read_text()
    assert f"uv python install {EXPECTED_VERSION}" in host.run_make("test").stderr
    assert host.run_make("run").stdout == f"markov-bot on {NEWER_VERSION}\n"

    host.add_interpreter(f"python{EXPECTED_VERSION}", EXPECTED_VERSION)
    assert host.run_make("test").stdout == f"pytest on {EXPECTED_VERSION}\n"


def test_incomplete_environment_is_recreated(host):
    (host.venv / "bin").mkdir(parents=True)
    (host.venv / "pyvenv.cfg").touch()
    shutil.copy(host.add_interpreter("python3", NEWER_VERSION, "*"), host.venv / "bin" / "python")
    host.add_interpreter(f"python{EXPECTED_VERSION}", EXPECTED_VERSION)
    assert host.run_make("run").stdout == f"markov-bot on {EXPECTED_VERSION}\n"


def test_environment_without_interpreter_is_recreated(host):
    host.add_interpreter("python3", EXPECTED_VERSION)
    assert host.run_make("run").returncode == 0
    (host.venv / "bin" / "python").unlink()
    assert host.run_make("run").returncode == 0
    assert (host.venv / "bin" / "python").exists()


def test_interpreter_installed_by_uv_is_found(host):
    interpreter = host.add_interpreter("managed-python", EXPECTED_VERSION)
    host.add_executable("uv", f"#!/bin/sh\necho {interpreter}\n")
    assert host.run_make("run").stdout == f"markov-bot on {EXPECTED_VERSION}\n"


def test_failed_update_keeps_working_environment(host):
    interpreter = host.add_interpreter("custom-python", EXPECTED_VERSION, failing_arguments="*dev")
    assert host.run_make("run", f"PYTHON={interpreter}").returncode == 0
    assert host.run_make("test").returncode
    assert "--group dev" in (host.checkout / "pip.log").read_text()
    assert (host.venv / "bin" / "markov-bot").exists()


def test_constraints_pin_every_dependency_without_host_or_path():
    lines = (PROJECT_ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    pins = {canonicalize_name(line.split("==")[0]): line.split("==")[1] for line in lines}
    pyproject = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text("utf-8"))
    for specification in (
        *pyproject["project"]["dependencies"],
        *pyproject["project"]["optional-dependencies"]["encryption"],
        *pyproject["dependency-groups"]["dev"],
    ):
        requirement = Requirement(specification)
        version = pins.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run make constraints"
