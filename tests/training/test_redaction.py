import pytest

from softrl.loggers.redaction import redact_secrets


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"env.kwargs.hf_token": "x"}, {"env.kwargs.hf_token": "<redacted>"}),
        ([{"apiKey": 1, "credentials": {"a": "x"}}], [{"apiKey": "<redacted>", "credentials": "<redacted>"}]),
        ("env.kwargs.PASSWORD=a b", "env.kwargs.PASSWORD=<redacted>"),
        ("env.kwargs={size:2,secret:'a,b'}", "env.kwargs={size:2,secret:<redacted>"),
        ('{"api_key": "x"}', '{"api_key":<redacted>'),
        ("redis://user:x@host/0?token=x", "redis://<redacted>@host/0?token=<redacted>"),
        (
            ["--api-key", "x", "--token=x", "seed=1"],
            ["--api-key", "<redacted>", "--token=<redacted>", "seed=1"],
        ),
    ],
)
def test_secrets_are_redacted(value, expected):
    assert redact_secrets(value) == expected


def test_other_values_are_unchanged():
    config = {"max_tokens": 3, "info_keys": ["key"], "author": "me", "token": None, 0.2: "agent.lr=1"}
    assert redact_secrets(config) == config
