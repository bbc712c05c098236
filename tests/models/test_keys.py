import subprocess
import sys

import cloudpickle
import pytest

import agentlab as al
from tests.support.endpoint import Endpoint, Fail

KEY = "plain-secret-value"


def test_variables_apply_only_to_the_endpoint_that_they_name(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}\nauthorization: Bearer {KEY}")
    al.Model("m").chat("Hi")
    al.Model("m", base_url=endpoint.url + "/").chat("Hi")
    assert [(h["authorization"], h["x-gateway-key"]) for h in endpoint.headers] == [
        (f"Bearer {KEY}", KEY)
    ] * 2
    with Endpoint() as other:
        other.model().chat("Hi")
        assert KEY not in str(other.headers)


def test_a_key_shows_in_no_message_and_no_identity(endpoint):
    endpoint.queue(Fail(401, f"Incorrect key {KEY}"))
    model = endpoint.model(api_key=KEY + "\n")
    with pytest.raises(al.ModelError) as raised:
        model.chat("Hi")
    assert KEY not in f"{raised.value} {model!r} {model.identity}"


def test_a_key_is_not_stored_even_if_the_endpoint_quotes_it(lab, endpoint):
    model = endpoint.model(api_key=KEY)
    lab.add_model("main", model)
    agent = lab.agent("helper", model=model)
    endpoint.queue("Hello", Fail(401, f"Incorrect key {KEY}"))
    agent("Hi")
    with pytest.raises(al.ModelError):
        agent("Hi")
    assert lab.traces().height == 2
    assert lab.traces(search=KEY).is_empty()
    assert not any(KEY.encode() in path.read_bytes() for path in lab.path.rglob("*") if path.is_file())


def test_a_model_works_in_another_process(endpoint):
    model = endpoint.model(api_key=KEY)
    model.chat("warm")
    endpoint.queue("from afar")
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).chat('Hi').text)"
    done = subprocess.run([sys.executable, "-c", code], input=cloudpickle.dumps(model), capture_output=True)
    assert done.stdout.strip() == b"from afar"
    assert endpoint.headers[-1]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "OPENAI_API_KEY"),
        ({"base_url": "localhost:8000"}, "such as"),
        ({"base_url": "http://ana:secret@localhost/v1"}, "api_key="),
        ({"api_key": "密钥"}, "copy it again"),
        ({"api_key": "k", "concurrency": 0}, "1 or more"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(al.InputError, match=message):
        al.Model("m", **options)


def test_an_unknown_model_name_says_how_to_add_it(lab, endpoint):
    lab.add_model("main", endpoint.model())
    assert list(lab.models) == ["main"]
    with pytest.raises(al.NotFoundError, match=r"\['main'\].*add_model"):
        lab.models["judge"]
