"""What keeps the tree easy to find one's way in. `make lint` holds the direction of imports."""

import ast
import re
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"][
    "packages"
]
MODULES = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
FOLDERS = sorted({file.parent for file in MODULES} - {ROOT / "store/migrations/versions"})


def test_no_folder_holds_more_than_fifteen_modules():
    assert [folder for folder in FOLDERS if len(list(folder.glob("*.py"))) - 1 > 15] == []


def test_each_package_says_what_belongs_in_it():
    assert [each for each in FOLDERS if not ast.get_docstring(ast.parse((each / "__init__.py").read_text()))] == []


def test_no_two_types_have_the_same_name():
    homes = defaultdict(list)
    for file in MODULES:
        for names in re.findall(r"^(?:class (\w+)|([A-Z]\w*[a-z]\w*) = (?!TypeVar))", file.read_text(), re.MULTILINE):
            homes["".join(names)].append(str(file.relative_to(ROOT)))

    assert "Record" in homes
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
