from agentlab.demo.tune import demo
from tests.support.endpoint import last_text


def test_the_demo_prints_a_round_of_tuning_and_can_be_run_again(tmp_path, endpoint, capsys):
    def respond(request):
        """Repeats the nearest example."""
        if "response_format" not in request:
            return request["messages"][-2]["content"] if len(request["messages"]) > 2 else "No idea."
        return {"scope": "always", "rule": "Be exact.", "rules": [last_text(request)[:5]], "contradicts": []}

    endpoint.respond = respond
    for _ in range(2):
        outcome = demo(tmp_path, model=endpoint.model())
        printed = capsys.readouterr().out
        assert outcome.version == 2
        assert printed.count("before No idea.") == 16
        assert printed.count("[fixed]") == outcome.trial.comparison.fixed.height > 0
