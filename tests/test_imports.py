"""The rules for imports that `lint-imports` cannot state."""

import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from shutil import copytree

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """`lint-imports` compares only siblings, so it misses a circle through a package's __init__.py."""
    graph = grimp.build_graph("audit", "audit_results", "generators", "reports", "unlearn_methods", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # Raises CycleError, which names the modules.


def test_a_finished_run_is_summed_up_and_shown_without_torch(tmp_path):
    run = copytree(Path(__file__).parent / "stored" / "measured", tmp_path / "run")
    check = """
import sys
from pathlib import Path
from audit.pipeline.stored import gates_on, load_run, rebuild_pages

assert rebuild_pages(Path(sys.argv[1])).is_file()
assert gates_on(load_run(Path(sys.argv[1])), ["hole_rate>0.1"])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", check, run], check=True)
