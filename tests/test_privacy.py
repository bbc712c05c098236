import json

import pytest

import agentlab as al
from agentlab.privacy import mask_credentials, mask_personal
from tests.support.spans import bytes_on_disk, make_span, make_traces

SECRET = "Zq81xw7Lm2Pv0Rt5Yc3Nb9Hd4Kf6Gs1Aj8Ue"
TEXTS = [
    f"my key is sk-proj-{SECRET}",
    f"密钥是sk-{SECRET}，请保密",
    f"line\nghp_{SECRET}",
    f"curl -H 'Authorization: Bearer {SECRET}'",
    f"Authorization: Basic {SECRET}==",
    f"postgres://admin:{SECRET}@db/orders",
    f"https://example.com/?api_key={SECRET}&q=1",
    f"OPENAI_API_KEY={SECRET}",
    f"GITLAB_TOKEN={SECRET}",
    f"password: {SECRET}",
    f"密码：{SECRET}",
    f"Client(api_key='{SECRET}')",
    f"eyJhbGciOiJIUzI1NiJ9.{SECRET}.sig",
    f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
    json.dumps({"password": f"two words {SECRET}"}),
    json.dumps({"arguments": json.dumps({"client_secret": SECRET})}),
]
PAYLOADS = [{"api_key": SECRET}, {"headers": {"X-Api-Key": [SECRET], "Cookie": SECRET}}, {"token": SECRET}]


@pytest.mark.parametrize("bulk", [False, True])
def test_credentials_never_reach_the_disk(lab, bulk):
    spans = [make_span(f"p{i}", inputs=payload) for i, payload in enumerate([*TEXTS, *PAYLOADS])]
    spans += [make_span(f"e{i}", state="ERROR", error=text) for i, text in enumerate(TEXTS)]
    lab.store.add_spans(spans + make_traces(1000), bulk=bulk)
    lab.add_feedback("t0", "note", TEXTS[0], rationale=TEXTS[3])
    assert lab.spans(search=SECRET[:12])["trace_id"].to_list() == []
    assert SECRET.encode() not in bytes_on_disk(lab)
    assert lab.get_trace("p0").request == "my key is [REDACTED]"
    assert json.loads(lab.get_trace("p14").root.inputs) == {"password": "[REDACTED]"}


@pytest.mark.parametrize(
    "text",
    [
        "a task-specific risk-assessment-framework for sk-learn-pipelines",
        "The bearer of this letter forgot a password: required reading.",
        'prompt_tokens=12, max_tokens: 100, {"token": "Hello", "next_page_token": "abcdefghijklmnop123"}',
        "Pass the `api_key=` of that endpoint, as in Model(api_key=...)",
        "https://example.com:8080/a@b and primary_key=7",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_credentials(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("写信给a.b+c@example.co.uk。", "写信给[EMAIL]。"),
        ("电话13800138000或+86 138 0013 8000", "电话[PHONE]或[PHONE]"),
        ("Call (212) 555-0100.", "Call [PHONE]."),
        ("卡号4111 1111 1111 1111", "卡号[CARD]"),
        ("身份证11010519491231002X号", "身份证[ID_NUMBER]号"),
        ("order 4111111111111112 on 2026-01-02 at 1790000000000 cost 0.13800138000", None),
    ],
)
def test_personal_data_is_masked_by_kind(text, masked):
    assert mask_personal(text) == (masked or text)


def test_a_recording_can_mask_personal_data_and_patterns(lab):
    echo = al.trace(lambda question, phone: question)
    with lab.record(user_id="a@example.com", privacy=al.Privacy(patterns=[r"K-\d+"])):
        assert echo("a@example.com K-55", 13800138000) == "a@example.com K-55"
    [span] = lab.get_trace(lab.traces()["trace_id"][0]).spans
    assert span.inputs == {"question": "[EMAIL] [REDACTED]", "phone": "[PHONE]"}
    assert b"example.com" not in bytes_on_disk(lab)


def test_hashes_only_keeps_structure_and_no_content(tmp_path):
    lab = al.Lab(tmp_path, privacy=al.Privacy(hashes_only=True))

    @al.trace
    def fail(question):
        al.current_span().set_attribute("note", question)
        al.current_span().set_usage(input_tokens=3)
        raise KeyError(question)

    for _ in range(2):
        with lab.record(), pytest.raises(KeyError):
            fail("private" + " words")
    traces = lab.traces()
    assert traces["name", "state", "tokens"].unique().rows() == [("fail", "ERROR", 3)]
    assert traces["request"].n_unique() == 1
    assert b"private" not in bytes_on_disk(lab)


def test_a_bad_pattern_is_named():
    with pytest.raises(al.InputError, match="'\\(' is not a regular expression"):
        al.Privacy(patterns=["("])


def test_hashes_only_covers_labels_and_results(tmp_path):
    def tone(answer):
        return al.Score("polite", reason=answer)

    with al.Lab(tmp_path, privacy=al.Privacy(hashes_only=True)) as lab:
        lab.evaluate(lambda question: "private" + " answer", ["Who?"], [al.scorer(tone)])
        [trace_id] = lab.traces("scores.tone = 'polite'")["trace_id"]
        label = lab.add_feedback(trace_id, "helpful", False, rationale="private reason", author="ana")
        lab.edit_assessment(label.assessment_id, rationale="private edit")
        lab.add_feedback(trace_id, "note", "private note")
        lab.add_expectation(trace_id, "answer", "private expectation")
        assert lab.assessments("name = 'helpful'").select("value", "author").rows() == [(False, "ana")]
        assert b"private" not in bytes_on_disk(lab)


def test_personal_data_in_keys_and_ids_is_masked_and_people_stay_apart(tmp_path):
    with al.Lab(tmp_path, privacy=al.Privacy()) as lab:
        lab.store.add_spans([make_span("t", outputs={"a@example.com": 1, "b@example.com": 2})])
        lab.store.table("notes", dict).put("n", {"session_id": "a@example.com", "buyer_id": "b@example.com"})
        assert list(lab.get_trace("t").root.outputs.values()) == [1, 2]
        assert b"example.com" not in bytes_on_disk(lab)


def test_a_lab_keeps_its_privacy_until_it_is_switched_off(tmp_path):
    def stored(**options):
        with al.Lab(tmp_path / "private", **options) as lab:
            with lab.record(), al.span("agent", inputs="K-55 at ana@example.com") as span:
                pass
            return lab.get_trace(span.trace_id).request

    assert stored(privacy=al.Privacy(patterns=[r"K-\d+"])) == stored() == "[REDACTED] at [EMAIL]"
    with al.Lab(tmp_path / "open") as other:
        other.merge(tmp_path / "private")
    assert al.Lab(tmp_path / "open").store.privacy is None
    assert stored(privacy=al.Privacy(personal=False)) == stored() == "K-55 at ana@example.com"
