"""Our arm: the public calls, with their defaults."""

import shutil

import agentlab as al
from tests.benchmarks.learning.tasks import review


def tuned(replies, task, seed, count, folder):
    """Review the first cards, accept every draft that has no flag, and apply.

    The trial is skipped, as it would use expected answers that the baselines do not get. For the same reason
    only drafts that rest on a review are accepted. A cold start's order depends on the questions alone.
    """
    items = {item.question: item for item in task.pool(seed)}

    def answer(question, agent_config):
        return replies.answer(task, agent_config.messages(question))

    shutil.rmtree(folder, ignore_errors=True)
    with al.Lab(folder) as lab:
        agent = lab.agent(task.name, answer, instructions=task.instructions, description=task.description)
        tuning = lab.tune(
            agent, [(item.question, item.expected) for item in items.values()], model=replies.model
        )
        reviews = []
        for card in tuning.recommend(count).to_dicts():
            reviews.append(said := review(task, items[card["question"]], card["answer"]))
            correction = {} if said.good else {"reason": said.item.reason, "expected": said.item.expected}
            tuning.review(card["trace_id"], "good" if said.good else "bad", **correction)
        for draft in tuning.propose().to_dicts():
            if draft["sources"] and not draft["flags"]:
                tuning.accept(draft["guideline_id"])
        tuning.apply(check=False)
        config = agent.config
        # Questions that retrieve the same examples go together, so that the model reads those once.
        order = sorted(
            task.test, key=lambda x: [e.question for e in config.for_question(x.question).examples]
        )
        answers = {item: agent(item.question) for item in order}
    return reviews, [answers[item] for item in task.test], config.prompt
