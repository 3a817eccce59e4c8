import ast
from graphlib import TopologicalSorter
from pathlib import Path

import hedgerow

LAYERS = [
    "errors",
    "runtime",
    "table",
    "engine",
    "scoring",
    "methods",
    "store",
    "report",
    "spark",
    "fleet",
    "cli",
]
PACKAGE = Path(hedgerow.__file__).parent


def running_nodes(node):
    """`ast.walk`, without what only a type checker reads."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from running_nodes(child)


def imports(walk=ast.walk):
    """For each module below the top, the modules of the package that it imports, lazily or not."""
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.glob("*/**/*.py")
    }
    paths["errors"] = PACKAGE / "errors.py"
    found = {module: set() for module in paths}
    for module, path in paths.items():
        for node in walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, (
                    f"{module} has a relative import, which the kernels' cache would not follow"
                )
                names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            else:
                continue
            found[module] |= {
                name.removeprefix("hedgerow.") for name in names if "hedgerow." in name
            } & paths.keys()
    return found


def test_imports_point_down_the_layers():
    def height(module):
        return LAYERS.index(module.partition(".")[0])

    edges = [(module, other) for module, others in imports().items() for other in others]
    assert ("store.model_file", "methods.base") in edges
    assert [edge for edge in edges if height(edge[1]) > height(edge[0])] == []


def test_imports_form_no_circle():
    TopologicalSorter(imports(running_nodes)).prepare()  # raises CycleError, naming the modules


def test_every_public_name_loads():
    assert [getattr(hedgerow, name).__name__ for name in hedgerow.__all__] == hedgerow.__all__
