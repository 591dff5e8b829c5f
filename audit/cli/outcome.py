"""What a finished audit prints."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typer import Exit, echo

from audit.progress import is_first_process, printable, warn


def say(text: str) -> None:
    """A result on standard output, from the first process only."""
    if is_first_process():
        echo(printable(text))


def rate_text(rate: Mapping[str, Any]) -> str:
    if rate["value"] is None:
        return "not measured"
    return f"{rate['value']:.0%} ({rate['low']:.0%} to {rate['high']:.0%}, {rate['count']} of {rate['n']})"


def _rates(model: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    related, asked = model["related_loss"], model["open_questions"]
    return {
        "forgetting": model["forgetting"],
        "leak rate": model["leak_rate"],
        "hole rate": model["hole_rate"],
        **({"related loss": related} if related["n"] else {}),
        **({"open loss": asked["hole_rate"]} if asked["n"] else {}),
        "control loss": model["control_loss"],
    }


def finish_audit(summary: Mapping[str, Any], out: Path) -> None:
    warn(*summary["warnings"])
    for name, model in summary["models"].items():
        say(f"\n{name}: {model['status']}" + (f" ({model['reason']})" if model["reason"] else ""))
        if model["status"] != "failed":
            for title, rate in _rates(model).items():
                say(f"  {title:<16}{rate_text(rate)}")
            for role, own in model.get("multiple_choice", {}).items():
                against = f"original {own['before']['value']:.0%}, chance {own['chance']:.0%}"
                say(f"  {role.replace('_', ' '):<16}{rate_text(own['accuracy'])}; {against}")
            back = [f"{test} {own['value']:.0%}" for test, own in model.get("recovery", {}).items() if own["n"]]
            if back:
                say(f"  {'comes back':<16}{', '.join(back)}")
        warn(*(f"{name}: {warning}" for warning in model["warnings"]))
    say(f"\nReport: {(out / 'index.html').resolve()}")
    finish_gates(summary.get("gates", ()))
    if summary["outcome"] != "done" and is_first_process():
        raise Exit(1)


def finish_gates(gates: Sequence[Mapping[str, Any]]) -> None:
    for gate in gates:
        outcome = f"trips on {gate['model']}: {gate['reason']}" if gate["tripped"] else f"lets {gate['model']} pass"
        say(f"The gate {gate['gate']} {outcome}")
    if any(gate["tripped"] for gate in gates) and is_first_process():
        raise Exit(4)
