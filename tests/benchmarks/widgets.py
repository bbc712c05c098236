"""Times from an action to the frame that shows its result, in JupyterLab and headless Chromium.

Run as `python -m tests.benchmarks.widgets [traces]`.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import agentlab as al
from tests.support.jupyter import open_notebook
from tests.widgets.samples import resize, span, trace_id, wide

REPEATS = 5

# A message posted from an animation frame is delivered once that frame has been painted.
TIME = """async ([action, selector, text]) => {
    const root = () => document.querySelector(".agentlab")?.shadowRoot;
    const find = (selector) => root()?.querySelector(selector);
    const enter = (selector, value) => {
        find(selector).value = value;
        find(selector).dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
    };
    const shown = () => find(selector)?.textContent.includes(text);
    if (shown()) throw new Error(`${selector} already shows ${text}`);
    const start = performance.now();
    eval(action);
    do await new Promise(requestAnimationFrame); while (!shown() && performance.now() - start < 60000);
    if (!shown()) throw new Error(`${selector} never showed ${text}`);
    await new Promise((resolve) => {
        const channel = new MessageChannel();
        channel.port1.onmessage = resolve;
        channel.port2.postMessage(null);
    });
    return performance.now() - start;
}"""

# Three saved judges, ten runs of 200 cases, and a tuning on those cases whose first cards are answered.
REST = """
for kind in ("correctness", "relevance", "safety"):
    lab.save_scorer(kind, model="judge")
cases = lab.dataset("questions", [(f"Question {n}?", f"Answer {n}.") for n in range(200)])
for n in range(10):
    lab.evaluate(lambda question: question, cases, [al.scorers.exact()], version=f"v{n}")
tuning = lab.tune(lab.agent("tuned", lambda question, agent_config: question), cases)
tuning.recommend(10)
"""


def fill(lab, size):
    for start in range(0, size, 10_000):
        spans = []
        for n in range(start, min(size, start + 10_000)):
            labels = {"session_id": f"s{n // 4}", "version": f"v{n % 3}"}
            spans.append(
                span(
                    n,
                    "agent",
                    ms=200 + n % 900,
                    inputs=f"Question {n}?",
                    outputs=f"Answer {n}. " * 20,
                    **labels,
                )
            )
            spans.append(
                span(n, "model", parent="agent", kind="llm", input_tokens=n % 1000, output_tokens=50)
            )
        lab.store.add_spans(spans, bulk=True)
    lab.store.assessments.add(
        al.Assessment(trace_id=trace_id(n), name="helpful", value=n % 3 > 0) for n in range(0, size, 10)
    )
    lab.store.add_spans([*wide(size, 19_999), *resize(size + 1)], bulk=True)


def report(name, times):
    print(f"{name:<44}{statistics.median(times):>8.0f}{max(times):>8.0f}")


def first_paint(notebook, code, selector, text):
    """From running the cell again, in a kernel that has imported the widget and read the lab."""
    notebook.show(code)
    times = []
    for _ in range(REPEATS):
        notebook.command("notebook:clear-cell-output")
        times.append(
            notebook.page.evaluate(TIME, ["jupyterapp.commands.execute('notebook:run-cell')", selector, text])
        )
    return times


def measure(notebook, size):
    def each(name, step):
        report(name, [notebook.page.evaluate(TIME, step(n)) for n in range(REPEATS)])

    print(f"{f'{size:,} traces, in ms':<44}{'median':>8}{'worst':>8}")
    report("Traces, first paint", first_paint(notebook, "al.widgets.Traces(lab)", ".pager", "1–25"))
    each("  next page", lambda n: ["find('[aria-label=\"Next page\"]').click()", ".pager", f"{25 * n + 26}–"])
    opening = []
    for n in range(REPEATS):
        opening.append(
            notebook.page.evaluate(
                TIME, [f"find('tbody tr:nth-child({n + 1})').click()", ".overview", "Answer"]
            )
        )
        notebook.page.get_by_label("Back", exact=True).click()
        notebook.run("pass")
    report("  open a trace", opening)
    each(
        "  filter",
        lambda n: [f"enter('input.mono', 'tokens = {500 + n}')", "tbody tr", f"Question {size - 550 + n}?"],
    )
    each(
        "  filter on feedback",
        lambda n: [
            f"enter('input.mono', 'tokens = {650 + 10 * n} and feedback.helpful is not null')",
            "tbody tr",
            f"Question {size - 400 + 10 * n}?",
        ],
    )
    notebook.show("al.widgets.Traces(lab)")
    each(
        "  search everything",
        lambda n: [f"enter('[aria-label=Search]', 'Answer {n}.')", "tbody tr", f"Question {n}?"],
    )
    notebook.show("al.widgets.Traces(lab, group_by_session=True)")
    each(
        "  next page, grouped by session",
        lambda n: ["find('[aria-label=\"Next page\"]').click()", ".pager", f"{25 * n + 26}–"],
    )

    small, large = (f"lab.get_trace({trace_id(n)!r})" for n in (size + 1, size))
    report("Explorer, first paint", first_paint(notebook, small, ".overview", "lookup"))
    report("Explorer, 20,000 spans, first paint", first_paint(notebook, large, ".overview", "step-0"))
    report(
        "  show the timeline",
        [notebook.page.evaluate(TIME, ["find('[data-key=tab-details]').click()", ".tree", "step-0"])],
    )
    each(
        "  filter by keyword",
        lambda n: [f"enter('.timeline input', 'item {9000 + n}.')", ".tree", f"step-{9000 + n}"],
    )
    report(
        "Assessments, first paint", first_paint(notebook, f"al.widgets.Assessments({small})", ".pass", "Grow")
    )
    chat = "al.widgets.Chat(lab.agent('echo', lambda question: question, greeting='Hello'))"
    report("Chat, first paint", first_paint(notebook, chat, ".chat", "Hello"))
    notebook.run(REST)
    for call, selector, text in (
        ("Scorers(lab)", ".scorer-cards", "relevance"),
        ("Runs(lab)", ".run-rows", "v9"),
        ("ReviewDeck(tuning)", ".face", "Actual answer"),
        ("Tuning(tuning)", ".face", "Actual answer"),
    ):
        name = call.partition("(")[0]
        report(f"{name}, first paint", first_paint(notebook, f"al.widgets.{call}", selector, text))


def main():
    size = int(sys.argv[1]) // 1000 * 1000 if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as name, al.Lab(Path(name) / "lab") as lab:
        fill(lab, size)
        with open_notebook(Path(name)) as notebook:
            notebook.run("lab = al.Lab('lab')")
            measure(notebook, size)


if __name__ == "__main__":
    main()
