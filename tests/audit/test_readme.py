import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_readmes_examples_write_to_no_folder_that_a_clone_has():
    outs = re.findall(r"--out (\S+)", (ROOT / "README.md").read_text())
    assert outs
    assert [out for out in outs if any((ROOT / out).glob("*.py")) or (ROOT / out / "study").exists()] == []
