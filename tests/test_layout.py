import ast

from tests.helpers import ROOT, output_of

# A module may import from its own place and from the rows below it.
LAYERS = [
    {"__init__", "__main__", "cli", "entry", "agent", "plots", "terminal"},
    {"worker"},
    {"policy"},
    {"model", "replay", "env"},
    {"mcts"},
    {
        "ops",
        "config",
        "presets",
        "sizes",
        "migrations",
        "combinations",
        "other_libraries",
        "storage",
        "ranks",
        "errors",
    },
]


def depth(place):
    return next(index for index, layer in enumerate(LAYERS) if place in layer)


def test_imports_point_down():
    for path in (ROOT / "zero").rglob("*.py"):
        place = path.relative_to(ROOT / "zero").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    package, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    assert package not in ("zoo", "tests", "benchmarks"), path
                    assert package != "zero" or depth(rest[0]) >= depth(place), (path, rest)


def test_loading_a_model_does_not_import_the_compiler():
    script = """
import sys, zero
for algo in ("unizero", "efficientzero", "stochastic_muzero", "sac"):
    zero.Agent("Taxi-v4", algo).save("model.zero")
    zero.Agent.load("model.zero")
print("sympy" in sys.modules)"""
    assert output_of("-c", script) == "False\n"


def test_the_search_the_plots_and_the_command_line_do_not_import_torch():
    assert output_of("-c", "import sys, zero.cli, zero.mcts, zero.plots; print('torch' in sys.modules)") == "False\n"
