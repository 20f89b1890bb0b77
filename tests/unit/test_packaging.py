"""The Makefile's interpreter check, and the declared dependencies."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
REQUIRED_VERSION = (ROOT / ".python-version").read_text().strip()
# A stub Python. `-c CODE` runs with `sys.version_info` overridden, and `-m venv` copies the stub into .venv.
STUB_INTERPRETER = """#!/bin/sh
if [ "$1" = -c ]; then
    exec "{executable}" -IS -c "import sys; sys.version_info = {version_info}; $2"
fi
[ "$3" = --clear ] && rm -rf .venv
mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/pip && touch .venv/pyvenv.cfg
"""


def create_stub_interpreter(directory, version):
    path = directory / f"python{version}"
    version_info = (*map(int, version.split(".")), 0)
    path.write_text(STUB_INTERPRETER.format(executable=sys.executable, version_info=version_info))
    path.chmod(0o755)
    return path


def make_venv(directory, interpreter):
    for file_name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / file_name, directory)
    return subprocess.run(
        ["make", ".venv/pyvenv.cfg", f"PYTHON={interpreter}"],
        cwd=directory,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )


def test_make_rejects_an_older_interpreter_and_names_the_required_version(tmp_path):
    result = make_venv(tmp_path, create_stub_interpreter(tmp_path, "3.9"))
    assert result.returncode != 0 and not (tmp_path / ".venv").exists()
    assert f"needs Python {REQUIRED_VERSION} or later" in result.stderr and "is 3.9." in result.stderr


def test_make_rebuilds_a_venv_only_if_another_version_created_it(tmp_path):
    subprocess.run([create_stub_interpreter(tmp_path, "3.9"), "-m", "venv"], cwd=tmp_path, check=True)
    interpreter, marker_file = (
        create_stub_interpreter(tmp_path, REQUIRED_VERSION),
        tmp_path / ".venv/with-dev",
    )
    for is_reused in (False, True):
        marker_file.touch()
        assert make_venv(tmp_path, interpreter).returncode == 0
        assert marker_file.exists() == is_reused
        assert (tmp_path / ".venv/bin/python").read_text() == interpreter.read_text()


def find_imported_modules(package_names):
    """Yield the top-level name of each absolute import in `package_names`, including those inside functions."""
    for path in (path for name in package_names for path in (ROOT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


def test_every_third_party_import_is_declared():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    package_names = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    requirements = (
        pyproject["project"]["dependencies"] + pyproject["project"]["optional-dependencies"]["local"]
    )
    declared_names = {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
    distributions = packages_distributions()
    modules = set(find_imported_modules(package_names)) - sys.stdlib_module_names - set(package_names)
    # The `local` extra may not be installed. Its modules are named like their distributions.
    undeclared_modules = {
        module
        for module in modules
        if declared_names.isdisjoint(map(canonicalize_name, distributions.get(module, [module])))
    }
    assert modules and undeclared_modules == set()
