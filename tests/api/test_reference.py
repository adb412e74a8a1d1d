"""The manual's references name all that the code has, and nothing that it lacks."""

import dataclasses
import inspect
import re

import pytest
import typer.main

import tapewise as tw
import tapewise.rl_env
from tapewise.cli import app
from tapewise.replay.exchange.conditions import CONDITIONS
from tapewise.replay.exchange.faults import FAULTS
from tapewise.replay.floxlog import layout, metadata
from tapewise.service.config import BarsConfig, ExchangeConfig, RunConfig, StrategyConfig, VenueConfig
from tapewise.service.control import tokens
from tapewise.service.persistence import schema
from tapewise.service.system import keys
from tapewise.strategies.bundles import manifest
from tapewise.strategies.formulas.files import read_features
from tapewise.strategies.formulas.formula_set import formula_set
from tapewise.strategies.formulas.words import Words
from tapewise.training.envs.options import EnvOptions
from tapewise.training.learning import checkpoints
from tapewise.training.learning.hyperparameters import Hyperparameters
from tapewise.venue.events import EVENT
from tapewise.venue.profile import VenueProfile
from tapewise.workflows.tuning import scores

from support.manual import PAGES, ROOT, anchor, blocks, entries, headings, page, prose, rows, spans
from support.markets import on_day

PUBLIC = {name: getattr(module, name) for module in (tw, tapewise.rl_env) for name in module.__all__}
API = headings(page("docs/api.md"))
CLASS_SECTIONS = [heading for heading in API if heading.split(",")[0] in PUBLIC]
COMMAND_SECTIONS = {anchor(heading): text for heading, text in headings(page("docs/commands.md")).items()}
CONFIG = headings(page("docs/config.md"))
FORMATS = headings(page("docs/formats.md"))
CODE = "api", "workflows", "service", "training", "strategies", "replay", "venue", "benchmarks", "deploy"
# Gymnasium's own, or explained as the env's options.
INHERITED = {"metadata", "observation_space", "reset", "step", *vars(EnvOptions())}


def name_of(entry):
    return entry.partition("(")[0]


def own_bases(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("tapewise.")]


def members(cls):
    return {name for base in own_bases(cls) for name in vars(base) if not name.startswith("_")}


def attributes(cls):
    source = "".join(map(inspect.getsource, own_bases(cls)))
    return set(re.findall(r"self\.([a-z]\w*)(?=(?:, self\.\w+)*(?::.*)? = )", source))


def parameters(function):
    return [
        (p.name, p.kind, ... if inspect.isfunction(p.default) else p.default)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def matches(entry, function):
    _, is_call, shown = entry.removesuffix(")").partition("(")
    return not is_call or parameters(eval(f"lambda {shown}: 0")) == parameters(function)


def test_the_api_reference_has_every_public_name_with_its_signature():
    # WalkForwardRL has a method with a function's name. The test of members checks that one.
    listed = [entry for entry in entries(page("docs/api.md")) if entry != "evaluate(model, test_env)"]
    in_headings = {name for heading in CLASS_SECTIONS for name in heading.split(", ")}
    outside_classes = entries(API["API reference"] + API["Built-in strategies"])
    assert in_headings | set(map(name_of, outside_classes)) == PUBLIC.keys()
    assert [e for e in listed if name_of(e) in PUBLIC and not matches(e, PUBLIC[name_of(e)])] == []


@pytest.mark.parametrize("heading", CLASS_SECTIONS)
def test_the_api_reference_has_every_member_with_its_signature(heading):
    classes, listed = [PUBLIC[name] for name in heading.split(", ")], entries(API[heading])
    named = set(map(name_of, listed)) | (INHERITED if "Env" in heading else set())
    for cls in classes:
        assert members(cls) - named - set(getattr(cls, "__dataclass_fields__", ())) == set()
    for entry in listed:
        if (name := name_of(entry)) not in PUBLIC:
            owners = [cls for cls in classes if name in members(cls) | attributes(cls)]
            assert any(matches(entry, getattr(cls, name, None)) for cls in owners), entry


@pytest.mark.parametrize("part", ["executor", "account", "fees", "funding", "liquidation"])
def test_the_api_reference_has_every_method_of_a_stacks_parts(part):
    (cell,) = [row[1] for row in rows(API["VenueStack"]) if spans(row[0]) == [f"{part}()"]]
    assert set(spans(cell)) == members(type(getattr(tw.VenueStack.binance_um_futures(), part)()))


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(commands(typer.main.get_command(app)))
SYNOPSIS = re.compile(r"^(?:\| )?`tapewise ((?:tape )?[a-z-]+)([^`]*)`", re.MULTILINE)


def flags_in(text):
    """Each flag, with the value that is shown beside it."""
    return dict(re.findall(r"(--[a-z-]+)(?: (?!-)([^\s\]\[]+))?", text))


def flags_of_section(text):
    flags = {}
    for shared in re.findall(r"Shared flags: (.*)", text):
        for target in re.findall(r"\(#(.*?)\)", shared):
            flags |= flags_of_section(COMMAND_SECTIONS[target])
    return flags | flags_in(" ".join(entry for entry in entries(text) if entry.startswith("--")))


DOCUMENTED = {
    name: flags_of_section(text) | flags_in(usage)
    for text in COMMAND_SECTIONS.values()
    for name, usage in SYNOPSIS.findall(text)
}


def test_the_command_reference_has_every_command():
    assert DOCUMENTED.keys() == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_reference_has_every_flag_with_its_default(name):
    options = {
        (p.secondary_opts or p.opts)[0]: p for p in COMMANDS[name].params if p.opts[0].startswith("--")
    }
    assert DOCUMENTED[name].keys() | {"--json"} == options.keys()
    for flag, shown in DOCUMENTED[name].items():
        default = options[flag].default
        if not (options[flag].required or default is None or isinstance(default, bool)):
            assert shown == (f"{default:g}" if isinstance(default, float) else str(default)), flag


def test_the_config_reference_has_every_key():
    tables = {"exchange": ExchangeConfig, "venue": VenueConfig, "bars": BarsConfig}
    settings = {f"{table}.{key}" for table, model in tables.items() for key in model.model_fields}
    settings |= {"venue.*", "bars.*", "limits.*"} | RunConfig.model_fields.keys() - {*tables, "limits"}
    assert set(entries(CONFIG["Settings"])) == settings
    assert set(entries(CONFIG["Strategies"])) == StrategyConfig.model_fields.keys()
    assert set(entries(CONFIG["Limits"])) == tw.RiskLimits.model_fields.keys()
    assert set(entries(CONFIG["Venue profiles"])) == VenueProfile.model_fields.keys()
    secrets = re.findall(r'"(TAPEWISE_\w+)"', inspect.getsource(keys) + inspect.getsource(tokens))
    assert set(entries(CONFIG["Secrets"])) == set(secrets)


def test_the_env_options_and_the_faults_are_all_there():
    options = entries(headings(page("docs/envs.md"))["Options"])
    assert set(options) == {field.name for field in dataclasses.fields(EnvOptions)}
    assert set(entries(headings(page("docs/serve.md"))["Faults"])) == FAULTS.keys()
    assert set(entries(headings(page("docs/serve.md"))["Conditions"])) == CONDITIONS.keys()


def test_the_page_on_features_has_every_word_and_its_file_is_valid(tmp_path):
    text = page("docs/features.md")
    listed = {name_of(span) for row in rows(headings(text)["The words"]) for span in spans(row[1])}
    assert listed == members(Words) | {"of"}
    (tmp_path / "features.toml").write_text(*blocks(text, "toml"))
    assert formula_set(*read_features(tmp_path / "features.toml")).watched == ["ETHUSDT"]


def test_the_formats_are_the_codes():
    stated = {re.search(r"\w+", row[0])[0]: int(row[1]) for row in rows(FORMATS["File formats"])[1:]}
    assert stated == {
        "Tape": metadata._FORMAT_VERSION,
        "Segment": layout.VERSION,
        "Bundle": manifest.FORMAT_VERSION,
        "Checkpoint": checkpoints._FORMAT_VERSION,
        "Trials": scores._FORMAT_VERSION,
        "Journal": schema.FORMAT_VERSION,
    }
    assert set(entries(FORMATS["Events"])) == set(EVENT.names)
    assert set(entries(FORMATS["Journal"])) == set(schema.TABLES.values())


def links(path):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page(path)))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, fragment in links(path):
        target = path.parent / name if name else path
        assert target.is_file(), name
        assert not fragment or fragment in map(anchor, headings(page(target))), f"{name}#{fragment}"


def test_the_readme_lists_every_page():
    index = headings(page("README.md"))["Docs"]
    assert {ROOT / name for name in re.findall(r"\]\((.*?)\)", index)} == set(PAGES[1:])


def test_the_pages_that_the_code_names_exist():
    files = [p for name in CODE for p in (ROOT / name).rglob("*") if p.suffix in (".py", ".toml", ".yaml")]
    assert {ROOT / name for path in files for name in re.findall(r"docs/\w+\.md", page(path))} <= set(PAGES)


def test_the_hyperparameters_have_their_defaults_and_the_example_trains(tmp_path):
    text = headings(page("docs/training.md"))["Hyperparameters"]
    listed = {spans(row[0])[0]: (row[1].strip(), row[2].strip() or row[1].strip()) for row in rows(text)[1:]}
    native, sb3 = (Hyperparameters.of(learner, "ppo", {}).facts("ppo") for learner in ("native", "sb3"))
    assert listed == {name: (str(native[name]), str(sb3[name])) for name in native}
    (tmp_path / "train.toml").write_text(*blocks(page("docs/training.md"), "toml"))
    for day, name in enumerate(("may", "june")):
        on_day(day, 3_000).save(tmp_path / "tapes" / name)
    assert tw.train(config=tmp_path / "train.toml", steps=50_000).info()["training"]["hidden"] == "128,128"
