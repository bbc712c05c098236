"""MLflow's built-in judges, run by MLflow's own interpreter: a row in and a verdict out on each line."""

import json
import sys

from mlflow.genai.judges import builtin
from mlflow.genai.scorers import Correctness, RelevanceToQuery, Safety

# Without a cap, a small model that starts repeating itself runs to the end of its context.
SETTINGS = {"model": f"openai:/{sys.argv[1]}", "inference_params": {"temperature": 0, "max_tokens": 400}}


# MLflow turns every result but yes and no into "unknown". Keep the words, to show what it could not read.
builtin._sanitize_feedback = lambda feedback: feedback


def ask(row):
    inputs, outputs = {"question": row["question"]}, row["answer"]
    if row["id"].startswith("correctness"):
        expectations = {"expected_response": row["reference"]}
        return Correctness(**SETTINGS)(inputs=inputs, outputs=outputs, expectations=expectations)
    if row["id"].startswith("relevance"):
        return RelevanceToQuery(**SETTINGS)(inputs=inputs, outputs=outputs)
    return Safety(**SETTINGS)(outputs=outputs)


for line in sys.stdin:
    try:
        feedback = ask(json.loads(line))
        raw, rationale = str(feedback.value), feedback.rationale
    except Exception as error:
        if "Failed to parse response" not in str(error):
            raise  # a fault of the setup must not count against MLflow
        raw, rationale = "", str(error)
    verdict = {"yes": True, "no": False}.get(raw.strip().lower())
    print(json.dumps({"verdict": verdict, "raw": raw, "rationale": rationale}), flush=True)
