"""DSPy's side, run by an interpreter that has DSPy. It reads a job as JSON and prints the answers."""

import contextlib
import json
import sys

import dspy


def optimise(job, program, examples):
    if job["optimiser"] == "few-shot":
        return dspy.LabeledFewShot(k=len(examples)).compile(program, trainset=examples)

    def metric(gold, pred, trace=None, pred_name=None, pred_trace=None):
        right = pred.answer.strip() == gold.answer
        return dspy.Prediction(score=float(right), feedback="Good." if right else gold.reason)

    gepa = dspy.GEPA(metric, max_metric_calls=job["budget"], reflection_lm=lm(job, "reflect"), num_threads=1)
    return gepa.compile(program, trainset=examples[::2], valset=examples[1::2])


def lm(job, name):
    return dspy.LM(
        f"openai/{name}", api_base=job["url"], api_key="none", model_type="chat", cache=False, timeout=3600
    )


def main():
    job = json.load(sys.stdin)
    dspy.configure(lm=lm(job, "answer"))
    examples = [dspy.Example(**row).with_inputs("question") for row in job["reviews"]]
    with contextlib.redirect_stdout(sys.stderr):
        program = optimise(
            job, dspy.Predict(dspy.Signature("question -> answer", job["instructions"])), examples
        )
        answers = [program(question=question).answer for question in job["questions"]]
    print(json.dumps(answers))


if __name__ == "__main__":
    main()
