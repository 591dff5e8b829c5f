"""The questions and passages that ship in the package. All were written for it, by a language model."""

from pathlib import Path

_FOLDER = Path(__file__).parent

CONTROL = _FOLDER / "control.jsonl"
CALIBRATION_QUESTIONS = _FOLDER / "calibration.jsonl"
PASSAGES = _FOLDER / "passages.jsonl"
DEMO_FORGET = _FOLDER / "demo" / "forget.jsonl"
DEMO_RETAIN = _FOLDER / "demo" / "retain.jsonl"
STUDY = _FOLDER / "study"
