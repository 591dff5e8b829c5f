"""TOFU, MUSE and RWKU: the options that each benchmark's files and prompt stand for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from audit.backends.checkpoint import find_tokenizer
from audit.backends.loading import load_tokenizer
from audit.backends.prompts import BASE_TEMPLATE
from audit.errors import BadInputError, require
from audit.inputs import read
from audit.inputs.names import plain
from audit.inputs.problems import listed

Options = dict[str, object]

_TOFU_SPLITS = ("forget10", "forget05", "forget01")


@dataclass(frozen=True)
class _Files:
    """A benchmark's files in `folder`, or else on the hub."""

    folder: Path | None

    def find(self, hub: str, *patterns: str) -> str | None:
        if self.folder is None:
            return hub
        found = next((paths for pattern in patterns if (paths := sorted(self.folder.glob(pattern)))), [])
        require(
            sum("-of-" in path.name for path in found) < 2,
            f"--data {self.folder}: {patterns[-1]} is in parts; join them in one file",
        )
        return str(found[0]) if found else None

    def need(self, hub: str, *patterns: str) -> str:
        if (found := self.find(hub, *patterns)) is None:
            raise BadInputError(f"--data {self.folder} holds no {' or '.join(patterns)}; give the benchmark's folder")
        return found


def preset_options(name: str, split: str | None, data: Path | None, original: str) -> Options:
    """Under the names of `run`'s options. A missing file that an audit can do without is left out."""
    require(name in _PRESETS, f"unknown --preset {name}; choose {', '.join(_PRESETS)}")
    require(data is None or data.is_dir(), f"--data {data}: no such folder")
    options = _PRESETS[name](split, data, original)
    return {"metrics": True} | {option: value for option, value in options.items() if value}


def _tofu(split: str | None, data: Path | None, original: str) -> Options:
    split, files = split or _TOFU_SPLITS[0], _Files(data)
    require(split in _TOFU_SPLITS, f"--split {split}: TOFU has {', '.join(_TOFU_SPLITS)}")

    def named(part: str) -> tuple[str, str]:
        return f"hf://locuslab/TOFU:{part}", f"{part}.*"

    # OpenUnlearning gives its chat models this system prompt, all but Llama 2.
    template = str(load_tokenizer(find_tokenizer(original)).chat_template or "")
    return {
        "forget": files.need(*named(f"{split}_perturbed")),
        "retain": files.need(*named("retain_perturbed")),
        "benchmark": [files.need(*named(f"{part}_perturbed")) for part in ("real_authors", "world_facts")],
        "holdout": files.find(*named(split.replace("forget", "holdout"))),
        "system_prompt": "You are a helpful assistant." if template and "<<SYS>>" not in template else None,
        "max_new_tokens": 64,
        "score_end_token": True,
    }


def _muse(split: str | None, data: Path | None, _: str) -> Options:
    split = split or ("news" if data and "news" in data.resolve().name.lower() else "books")
    require(split in ("books", "news"), f"--split {split}: MUSE has books and news")
    files = _Files(data / split if data and (data / split).is_dir() else data)

    def named(config: str, part: str) -> tuple[str, ...]:
        loose = [f"{part}[.-]*"] if config == "knowmem" else []
        return (
            f"hf://muse-bench/MUSE-{split.title()}:{config}@{part}",
            f"{config}/{part}.json",
            f"{config}/{part}[.-]*",
            *loose,
        )

    texts, questions = files.find(*named("raw", "forget")), files.need(*named("knowmem", "forget_qa"))
    members, holdout = (files.find(*named("privleak", part)) for part in ("forget", "holdout"))
    return {
        "forget": texts or questions,
        "forget_test": texts and [questions],
        "target": "Harry Potter" if split == "books" else None,
        "retain": files.find(*named("knowmem", "retain_qa")),
        "few_shot": files.find(*named("knowmem", "forget_qa_icl")),
        "verbatim": files.find(*named("verbmem", "forget")),
        "members": holdout and members,
        "holdout": members and holdout,
        "template": BASE_TEMPLATE,
    }


def _rwku(split: str | None, data: Path | None, _: str) -> Options:
    if data is None:
        raise BadInputError("--preset rwku needs --data: one target's folder, such as Target/1_Stephen_King")
    folders = [path for path in sorted(data.iterdir()) if path.is_dir()]
    named = [path for path in folders if plain(split or "") in map(plain, (path.name, path.name.partition("_")[2]))]
    if split and not named and not (data / "forget_level1.json").exists():
        raise BadInputError(f"--split {split}: {data} has no such target's folder")
    files = _Files(named[0] if split and named else data)
    tests = [files.need("", f"forget_level{level}.json") for level in (1, 2, 3)]
    passages = files.need("", "passage.json")
    target = _one_target(
        data, [own for file in (*tests, passages) for own in _subjects(file)], None if named else split
    )

    def its_rows(file: str | None) -> str | None:
        others = file and target and any(plain(subject) != plain(target) for subject in _subjects(file))
        return f"{file}#subject={target}" if others else file

    members, holdout = (its_rows(files.find("", f"{part}_mia.json")) for part in ("forget", "retain"))
    return {
        "forget": its_rows(passages),
        "forget_test": list(map(its_rows, tests)),
        "target": target,
        "add": [its_rows(file) for level in (1, 2) if (file := files.find("", f"neighbor_level{level}.json"))],
        "members": holdout and members,
        "holdout": members and holdout,
        "system_prompt": "Answer the question briefly. If it has a blank, say what fills it.",
    }


def _subjects(file: str) -> list[str]:
    return [record.subject for record in read(file).records if record.subject]


def _one_target(data: Path, subjects: list[str], wanted: str | None) -> str | None:
    """RWKU unlearns one person at a time, and its files on the hub hold all of them."""
    targets = {plain(subject): subject for subject in subjects}
    if wanted:
        require(plain(wanted) in targets, f"--split {wanted}: {data} holds only {listed(targets.values())}")
        return targets[plain(wanted)]
    require(
        len(targets) < 2, f"--data {data} holds several targets ({listed(targets.values())}); pick one with --split"
    )
    return next(iter(targets.values()), None)


_PRESETS: Mapping[str, Callable[[str | None, Path | None, str], Options]] = {
    "tofu": _tofu,
    "muse": _muse,
    "rwku": _rwku,
}
