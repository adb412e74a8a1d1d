from pathlib import Path

import pytest

from tapewise.service.config import load_config


@pytest.fixture
def config_file(tmp_path):
    def write(text):
        (tmp_path / "run.toml").write_text(text)
        return tmp_path / "run.toml"

    return write


def test_flags_override_the_environment_which_overrides_the_file(config_file, monkeypatch):
    path = config_file(
        'tape = "btc"\nspeed = 1\nport = 1\n[venue]\nequity = 5\nlatency_ms = 9\nleverage = 3\n'
    )
    monkeypatch.setenv("TAPEWISE_SPEED", "2")
    monkeypatch.setenv("TAPEWISE_PORT", "2")
    monkeypatch.setenv("TAPEWISE_VENUE__LATENCY_MS", "20")
    config = load_config(path, port=3, strategy=None, venue={"preset": "okx_swap"})
    assert (config.tape, config.speed, config.port) == (path.parent / "btc", 2, 3)
    stack = config.venue.new_stack()
    assert (stack.venue_name(), stack.account().equity()) == ("okx_swap", 5)
    assert (stack.profile.latency_ms, stack.profile.leverage) == (20, 3)


def test_a_venue_may_be_a_name_or_a_profile_beside_the_file(config_file):
    assert load_config(config_file('venue = "deribit"')).venue.preset == "deribit"
    path = config_file('venue = "mine.toml"')
    assert Path(load_config(path).venue.preset) == path.parent / "mine.toml"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sped = 2", r"unknown key 'sped' \(did you mean 'speed'\?\)"),
        ("speed = 0", "speed: Input should be greater than 0"),
        ("port = 'web'", "port"),
        ("tape = ", "not valid UTF-8 TOML"),
        ("[venue]\nlatency = 2", "did you mean 'latency_ms'"),
        ("_env_file = 'x'", "unknown key '_env_file'"),
    ],
)
def test_a_bad_key_is_named(config_file, text, cause):
    with pytest.raises(ValueError, match=cause):
        load_config(config_file(text)).venue.new_stack()
