"""What tuning is measured against. Each arm takes reviews and returns its answers to the test questions."""

import json
import os
import random
import subprocess
from pathlib import Path

from tests.benchmarks.learning.tasks import review
from tests.support.endpoint import Endpoint

MOST_REVIEWS = 32


def ask(replies, task, prompt, question):
    return replies.answer(
        task, [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    )


def untuned(replies, task):
    return [ask(replies, task, task.instructions, item.question) for item in task.test]


def random_reviews(replies, task, seed, count):
    items = random.Random(-seed).sample(task.pool(seed), MOST_REVIEWS)[:count]
    return [review(task, item, ask(replies, task, task.instructions, item.question)) for item in items]


def pasted(replies, task, reviews):
    """All the feedback, at the end of the system prompt."""
    notes = [
        f"Question: {item.question}\nGood answer: {answer}"
        if good
        else f"Question: {item.question}\nBad answer: {answer}\nReason: {item.reason}\n"
        f"Good answer: {item.expected}"
        for item, answer, good in reviews
    ]
    prompt = "\n\n".join([task.instructions, "Follow this feedback on your earlier answers:", *notes])
    return [ask(replies, task, prompt, item.question) for item in task.test]


def dspy(replies, task, reviews, optimiser, budget, python):
    """DSPy calls an endpoint that passes its messages on unchanged, to the same model and constraint."""

    def forward(request):
        if request["model"] == "reflect":
            return replies.chat(request["messages"], max_tokens=300).text
        return replies.answer(task, request["messages"], opening="<answer>\n") + "\n</answer>"

    rows = [
        {"question": item.question, "answer": answer if good else item.expected, "reason": item.reason}
        for item, answer, good in reviews
    ]
    job = {"optimiser": optimiser, "budget": budget, "instructions": task.instructions, "reviews": rows}
    with Endpoint(respond=forward) as endpoint:
        done = subprocess.run(
            [python, "-P", Path(__file__).with_name("dspy_arm.py")],
            input=json.dumps(job | {"url": endpoint.url, "questions": [item.question for item in task.test]}),
            env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return json.loads(done.stdout)
