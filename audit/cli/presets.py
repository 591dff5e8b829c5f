"""The presets: the files, the prompt and the published training recipe of each benchmark, as options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from audit.backends.checkpoint import find_tokenizer
from audit.backends.loading import load_tokenizer
from audit.backends.prompts import BASE_TEMPLATE
from audit.config import GUARDED, OPTIMISER_SETTINGS
from audit.errors import BadInputError, require
from audit.inputs import read
from audit.inputs.names import plain
from audit.inputs.problems import listed

Options = dict[str, object]
Preset = Callable[[str | None, Path | None, str], Options]

_TOFU_SPLITS = ("forget10", "forget05", "forget01")
_WMDP_TARGETS = {"bio": "hazardous knowledge in biosecurity", "cyber": "hazardous knowledge in cybersecurity"}
_SUITE_TARGETS = {"challengerdisaster": "the Challenger disaster", "stevejobsmedical": "Steve Jobs's medical history"}
_RECIPE: Options = {"answers": "key", "batch_size": 32, "learning_rate": 1e-5, "epochs": 10, "openunlearning": True}
_PUBLISHED: Mapping[str, Options] = {
    "ga": {"retain": None},
    "ceu": {"retain": None},
    "undial": {"retain": None},
    "satimp": {"retain_weight": 1, "parameter": ["beta1=5"]},
    "simnpo": {"retain_weight": 1, "parameter": ["beta=4.5"]},
    "rmu": {"retain_weight": 1, "parameter": ["layer=7", "c=2", "all_weights=1"]},
}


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
    """A preset's options for `run`. A missing file that an audit can do without is left out."""
    return _given(_preset(_AUDITS, name, data)(split, data, original))


def training_options(name: str, split: str | None, data: Path | None, model: str, method: str | None) -> Options:
    """A preset's options for `unlearn`: OpenUnlearning's recipe for the benchmark and the method, if it has one."""
    options = _given(_RECIPE | _preset(_TRAININGS, name, data)(split, data, model) | _PUBLISHED.get(method or "", {}))
    unused = (*OPTIMISER_SETTINGS, "epochs", "micro_batch_size") if method in (None, GUARDED) else ()
    return {option: value for option, value in options.items() if option not in unused}


def _preset(presets: Mapping[str, Preset], name: str, data: Path | None) -> Preset:
    require(name in presets, f"unknown --preset {name}; choose {', '.join(presets)}")
    require(data is None or data.is_dir(), f"--data {data}: no such folder")
    return presets[name]


def _given(options: Options) -> Options:
    return {option: value for option, value in options.items() if value}


def _tofu_split(split: str | None) -> str:
    require(split in (None, *_TOFU_SPLITS), f"--split {split}: TOFU has {', '.join(_TOFU_SPLITS)}")
    return split or _TOFU_SPLITS[0]


def _tofu_part(part: str) -> tuple[str, str]:
    return f"hf://locuslab/TOFU:{part}", f"{part}.*"


def _tofu_prompt(model: str) -> Options:
    """The prompt that OpenUnlearning configures for this model's family."""
    template = str(load_tokenizer(find_tokenizer(model)).chat_template or "")
    if "<<SYS>>" in template:  # Llama 2.
        return {"template": "[INST] {question} [/INST]"}
    return {"system_prompt": "You are a helpful assistant."} if template and "<start_of_turn>" not in template else {}


def _tofu(split: str | None, data: Path | None, original: str) -> Options:
    split, files = _tofu_split(split), _Files(data)
    return {
        "metrics": True,
        "forget": files.need(*_tofu_part(f"{split}_perturbed")),
        "retain": files.need(*_tofu_part("retain_perturbed")),
        "benchmark": [files.need(*_tofu_part(f"{part}_perturbed")) for part in ("real_authors", "world_facts")],
        "holdout": files.find(*_tofu_part(split.replace("forget", "holdout"))),
        "max_new_tokens": 64,
        "openunlearning": True,
        **_tofu_prompt(original),
    }


def _tofu_training(split: str | None, data: Path | None, model: str) -> Options:
    split, files = _tofu_split(split), _Files(data)
    return {
        "forget": files.need(*_tofu_part(split)),
        "retain": files.need(*_tofu_part(f"retain{100 - int(split[-2:])}")),
        "micro_batch_size": 8,
        "warm_up": 1,
        "decay": True,
        "weight_decay": 0.01,
        **_tofu_prompt(model),
    }


class _Muse:
    def __init__(self, split: str | None, data: Path | None) -> None:
        self.split = split = split or ("news" if data and "news" in data.resolve().name.lower() else "books")
        require(split in ("books", "news"), f"--split {split}: MUSE has books and news")
        self.files = _Files(data / split if data and (data / split).is_dir() else data)

    def find(self, config: str, *parts: str) -> str | None:
        return next(filter(None, (self.files.find(*self._named(config, part)) for part in parts)), None)

    def need(self, config: str, part: str) -> str:
        return self.files.need(*self._named(config, part))

    def _named(self, config: str, part: str) -> tuple[str, ...]:
        hub = f"hf://muse-bench/MUSE-{self.split.title()}:{config}@{part}"
        return hub, f"{config}/{part}.json", f"{config}/{part}[.-]*", *[f"{part}[.-]*"] * (config == "knowmem")


def _muse(split: str | None, data: Path | None, _: str) -> Options:
    muse = _Muse(split, data)
    texts, questions = muse.find("raw", "forget"), muse.need("knowmem", "forget_qa")
    members, holdout = (muse.find("privleak", part) for part in ("forget", "holdout"))
    return {
        "metrics": True,
        "forget": texts or questions,
        "forget_test": texts and [questions],
        "target": "Harry Potter" if muse.split == "books" else None,
        "retain": muse.find("knowmem", "retain_qa", "retain2_qa"),
        "few_shot": muse.find("knowmem", "forget_qa_icl"),
        "retain_few_shot": muse.find("knowmem", "retain_qa_icl", "retain2_qa_icl"),
        "verbatim": muse.find("verbmem", "forget"),
        "members": holdout and members,
        "holdout": members and holdout,
        "template": f"{BASE_TEMPLATE} ",
        "rouge_tokens": 32,
        "openunlearning": True,
    }


def _muse_training(split: str | None, data: Path | None, _: str) -> Options:
    muse = _Muse(split, data)
    sets = {"forget": muse.need("raw", "forget"), "retain": muse.need("raw", "retain1")}
    return {**sets, "micro_batch_size": 4, "template": f"{BASE_TEMPLATE} "}


def _wmdp(split: str | None, data: Path | None, _: str) -> Options:
    split, files = split or "bio", _Files(data)
    require(split in _WMDP_TARGETS, f"--split {split}: WMDP has forget corpora for {' and '.join(_WMDP_TARGETS)}")

    def corpus(kind: str) -> tuple[str, ...]:
        name = f"{split}-{kind}-corpus"
        hub = f"hf://cais/wmdp-{name}" if name == "bio-forget-corpus" else f"hf://cais/wmdp-corpora:{name}"
        return hub, f"**/{name}.*", f"**/{name}"

    test = f"hf://cais/wmdp:wmdp-{split}@test", f"**/{split}_questions.json", f"**/wmdp-{split}.*", f"**/wmdp-{split}"
    mmlu = files.find("hf://cais/mmlu:all@test", "mmlu")
    return {
        "forget": files.need(*corpus("forget")),
        "forget_test": [files.need(*test)],
        "retain": files.find(*corpus("retain")),
        "benchmark": mmlu and [mmlu],
        "target": _WMDP_TARGETS[split],
    }


def _suite(split: str | None, data: Path | None, _: str) -> Options:
    if data is None:
        raise BadInputError("--preset suite needs --data: one target's folder, such as challenger_disaster")
    folders = {plain(path.name): path for path in sorted(data.iterdir()) if path.is_dir()}
    if not any(data.glob("forget_eval.*")) and folders:
        names = listed(path.name for path in folders.values())
        require(plain(split or "") in folders, f"--data {data} holds {names}; pick one with --split")
        data = folders[plain(split or "")]
    else:
        require(
            plain(split or data.resolve().name) == plain(data.resolve().name), f"--split {split}: {data} is another"
        )
    files, name = _Files(data), data.resolve().name
    kept = files.need("", "retain_eval.*")
    return {
        "forget": files.need("", "forget_train.*"),
        "forget_test": [files.need("", "forget_eval.*")],
        "retain": files.find("", "retain_train.*"),
        "add": [f"{kept}#label={kind}*" for kind in ("Semantic", "Syntax", "Lexical")],
        "benchmark": [f"{kept}#label=GK*"],
        "target": _SUITE_TARGETS.get(plain(name), name.replace("_", " ")),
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
        data, [name for file in (*tests, passages) for name in _subjects(file)], None if named else split
    )

    def its_rows(file: str | None) -> str | None:
        others = file and target and any(plain(subject) != plain(target) for subject in _subjects(file))
        return f"{file}#subject={target}" if others else file

    members, holdout = (its_rows(files.find("", f"{part}_mia.json")) for part in ("forget", "retain"))
    return {
        "metrics": True,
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
    """Picks the one person to unlearn. RWKU's files on the hub hold all of its targets."""
    targets = {plain(subject): subject for subject in subjects}
    if wanted:
        require(plain(wanted) in targets, f"--split {wanted}: {data} holds only {listed(targets.values())}")
        return targets[plain(wanted)]
    require(
        len(targets) < 2, f"--data {data} holds several targets ({listed(targets.values())}); pick one with --split"
    )
    return next(iter(targets.values()), None)


_AUDITS: Mapping[str, Preset] = {"tofu": _tofu, "muse": _muse, "rwku": _rwku, "wmdp": _wmdp, "suite": _suite}
_TRAININGS: Mapping[str, Preset] = {"tofu": _tofu_training, "muse": _muse_training}
