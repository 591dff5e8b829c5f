import subprocess
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_gpu_script_finds_its_planted_holes_at_a_tiny_shape():
    done = subprocess.run([Path(__file__).parents[1] / "scripts" / "gpu", "--tiny"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    assert all(part in done.stdout for part in ("Answers that differ", "Audit:", "Sweep:", "--lean:", "--lora:"))
