import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

from tests.framework.testing.commands import ROOT, python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCE = [*(ROOT / "framework").rglob("*.py"), *(ROOT / "plugins/neurobraid_plugins").rglob("*.py")]
USED_BY_OTHERS = {
    "tensorboard": "torch's SummaryWriter",
    "fire": "python -m monai.bundle",
    "h5py": "pymatreader",
    "sqlalchemy": "MLflow",
    "alembic": "MLflow",
}


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-").removesuffix("-cpu")


def test_the_declared_dependencies_are_those_that_are_imported():
    modules = set()
    for node in (node for path in SOURCE for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            modules |= {name.split(".")[0] for name in names}
    modules -= {*sys.stdlib_module_names, "neurobraid", "neurobraid_plugins"}
    distributions = packages_distributions()
    imported = {normal(distributions[module][0]) for module in modules}
    extras = [each for extra in ("dask", "xgboost", "mlflow") for each in PROJECT["optional-dependencies"][extra]]
    assert imported | set(USED_BY_OTHERS) == set(map(normal, PROJECT["dependencies"] + extras))


def test_the_wheel_holds_the_bundles_and_every_source_file_but_not_the_example(tmp_path):
    python("-m", "pip", "wheel", "--no-index", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    folders = {
        "framework/neurobraid": "neurobraid",
        "plugins/neurobraid_plugins": "neurobraid_plugins",
        "bundles": "neurobraid/_bundles",
    }
    expected = {
        f"{target}/{path.relative_to(ROOT / source).as_posix()}"
        for source, target in folders.items()
        for path in (ROOT / source).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in names if ".dist-info" not in name} == expected


def test_the_command_starts_without_the_heavy_libraries():
    check = "import sys, neurobraid.cli; print(sorted({'torch', 'monai', 'pandas', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "[]\n"
