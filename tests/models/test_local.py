import subprocess
import sys

import cloudpickle
import jsonschema
import psutil
import pytest

import agentlab as al
from agentlab.models import ContextError
from agentlab.models.local import server, weights

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def model():
    return al.Model.local(SMALL, context=512, max_tokens=24)


def test_the_converted_model_answers_streams_and_follows_a_schema(model):
    *pieces, last = model.stream("What is the capital of France?")
    assert "Paris" in last.reply.text
    assert len(pieces) > 1
    assert last.reply.input_tokens > 10
    schema = {"type": "object", "properties": {"verdict": {"enum": ["yes", "no"]}}, "required": ["verdict"]}
    reply = model.chat("Is Paris in France?", schema=schema, logprobs=3)
    jsonschema.validate(reply.json(), {**schema, "additionalProperties": False})
    assert all(token.logprob <= 0 for token in reply.logprobs)


def test_a_tool_result_reaches_the_model(model):
    tool = {"type": "function", "function": {"name": "size", "parameters": {"type": "object"}}}
    made = {"id": "1", "type": "function", "function": {"name": "size", "arguments": "{}"}}

    def tokens(result):
        messages = [
            {"role": "user", "content": "How big is it?"},
            {"role": "assistant", "content": None, "tool_calls": [made]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]
        return model.chat(messages, tools=[tool], max_tokens=2).input_tokens

    assert tokens("big" + " big" * 20) - tokens("big") == 20


def test_too_much_input_is_an_error_and_not_cut(model):
    with pytest.raises(ContextError, match="512"):
        model.chat("word " * 600)


def test_the_server_takes_only_its_own_key(model):
    with pytest.raises(al.ModelError, match="refused the key"):
        al.Model("any", base_url=model.base_url).chat("Hi")


def test_a_dead_server_is_replaced_and_the_model_keeps_its_identity(model):
    identity, process = model.identity, server._servers[model.path, model.context].process
    process.kill()
    process.wait()
    assert model.chat("Hi").text
    assert model.identity == identity


def test_a_worker_process_shares_the_server(model):
    code = "import pickle, sys; m = pickle.load(sys.stdin.buffer); m.chat('Hi'); print(m.base_url)"
    done = subprocess.run([sys.executable, "-c", code], input=cloudpickle.dumps(model), capture_output=True)
    assert done.stdout.decode().strip() == model.base_url


def test_a_gguf_file_is_served_until_its_parent_is_killed(model):
    code = "import agentlab as al, sys; print(al.Model.local(sys.argv[1], context=256), flush=True); input()"
    command = [sys.executable, "-c", code, str(model.path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        assert "Model.local('q4_0')" in parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
    _, alive = psutil.wait_procs([child], timeout=3)
    assert not alive or child.status() == psutil.STATUS_ZOMBIE


def test_files_that_are_not_models_are_named(tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\x03")
    with pytest.raises(al.InputError, match="no file"):
        al.Model.local("models/missing.gguf")
    with pytest.raises(al.InputError, match="not a GGUF"):
        al.Model.local(tmp_path / "page.gguf")
    with pytest.raises(al.ModelError, match=r"Could not load .*cut\.gguf"):
        al.Model.local(tmp_path / "cut.gguf")


def test_a_repository_is_asked_once_for_the_file_that_was_named(tmp_path, monkeypatch):
    files = ["README.md", "m-Q4_K_M.gguf", "m-Q8_0-00002-of-00002.gguf", "m-Q8_0-00001-of-00002.gguf"]
    fetched = []

    def download(repository, file):
        fetched.append(file)
        (tmp_path / file).touch()
        return str(tmp_path / file)

    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path), raising=False)
    monkeypatch.setattr("agentlab.models.local.weights.list_repo_files", lambda repository: files)
    monkeypatch.setattr("agentlab.models.local.weights.hf_hub_download", download)
    assert weights.find("owner/m").name == weights.find("owner/m").name == "m-Q4_K_M.gguf"
    assert weights.find("owner/m:q8_0").name == "m-Q8_0-00001-of-00002.gguf"
    assert len(fetched) == 3
    with pytest.raises(al.InputError, match=r"Choose one of .*m-Q8_0\.gguf"):
        weights.find("owner/m:Q2")
