"""The weekly review in words and tables, for the notebook and for the report."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from agentlab.analysis import numbers
from agentlab.analysis.steps import shorten
from agentlab.operations import measures
from agentlab.operations.measures import COST, MEASURES, OUTCOMES
from agentlab.operations.review import WeeklyReview
from agentlab.operations.words import CAUSE_LABELS, FIELDS, VALUES, Label
from agentlab.reports.blocks import (
    Badge,
    Block,
    Chart,
    Item,
    Items,
    Section,
    Table,
    Text,
    Tile,
    Tiles,
    Tone,
    Verdict,
)
from agentlab.reports.language import figure, t, written_in
from agentlab.reports.page import Page
lazy from agentlab.reports import figures

Row = dict[str, Any]

_TABLE_ROWS = 30
_BARS = 12
_ITEMS = 500
_TEXT = 2000
_BY_GROUP = (
    "completed_alone",
    "handed_over",
    "rejected",
    "high_risk_stopped",
    "missing_fields",
    "skipped_checks",
)
_VERDICTS: dict[str, tuple[Label, Tone]] = {
    "worse": (("Worse", "变差"), "bad"),
    "better": (("Better", "改善"), "good"),
    "up": (("Up", "上升"), "plain"),
    "down": (("Down", "下降"), "plain"),
}
_COLOURS = {
    "completed_alone": "#0f9466",
    "handed_over": "#2f6fde",
    "rejected": "#dc3d43",
    "blocked": "#d18a00",
    "running": "#94a0b2",
}


class Pages:
    """One review's blocks, in its language."""

    def __init__(self, review: WeeklyReview) -> None:
        self._review = review
        counted = review.counted()
        self._total: Row = counted.row(0, named=True)
        self._rates = measures.rates(counted, ())

    def overview(self) -> list[Block]:
        """Everything but the lists of single cases."""
        with written_in(self._review.language):
            details = [*self._groups(), self._causes(), *self._gaps()] if self._any else []
            return [*self._head(), *details]

    def report(self) -> Page:
        review = self._review
        with written_in(review.language):
            blocks = self._report() if self._any else self._head()
            return Page(t("Weekly review", "每周复盘"), self.dates(), blocks, review.language)

    def _report(self) -> list[Block]:
        review = self._review
        groups = review.counted("task_type", "tenant")
        lists = {
            t("High-risk tasks that were stopped", "已拦截的高风险任务"): self._list(
                review.stopped, self._task
            ),
            self._name("unverified"): self._list(review.unverified, self._task),
            t("Rates by task type and tenant", "按任务类型与租户的比率"): self._list(groups, self._group),
        }
        return [
            *self._head(),
            *self._groups(charts=True),
            self._causes(self._list(review.rejected, self._rejected)),
            *self._gaps(),
            *(Section(title, items) for title, items in lists.items()),
        ]

    def dates(self) -> str:
        since, until = _time(self._review.since), _time(self._review.until)
        with written_in(self._review.language):
            return " · ".join(filter(None, (figure(f"{since} to {until} UTC"), self._review.where)))

    @property
    def _any(self) -> bool:
        return bool(self._total["tasks"] or self._total["previous_tasks"] or self._review.rejected.height)

    def _name(self, measure: str) -> str:
        return t(*MEASURES[measure].label) if measure in MEASURES else t("Cost of a task", "单任务费用")

    def _head(self) -> list[Block]:
        total = self._total
        if not total["tasks"]:
            before = total["previous_tasks"]
            detail = t(f"The previous period had {before:,}.", f"上一周期有 {before:,} 个。")
            return [Verdict(t("No task was opened in this period", "本周期没有任务"), detail)]
        aside = t(
            "Tasks count in the period in which they were opened, as they stand now. Those stopped are out "
            "of the high-risk ones. Unverified means with a failed or skipped check. A change is marked only "
            "where chance is unlikely to explain it.",
            "各项数字按任务的开启时间统计其当前状态。高风险已拦截以高风险任务为分母。未经验证即完成指存在未通过或被跳过的校验。"
            "只有不太可能出于偶然的变化才会被标出。",
        )
        return [self._verdict(), self._tiles(), self._rate_table(self._rates), Text(aside, "aside")]

    def _verdict(self) -> Verdict:
        total = self._total
        n, alone, handed, rejected = (f"{total[name]:,}" for name in ("tasks", *OUTCOMES[:3]))
        tasks = numbers.count(total["tasks"], "task")
        headline = t(
            f"{tasks}: {alone} completed alone, {handed} handed to a person, {rejected} rejected",
            f"{n} 个任务：独立完成 {alone} 个，转交人工 {handed} 个，被驳回 {rejected} 个",
        )
        detail = t(" ", "").join(t(*sentence) for sentence in self._findings())
        worse = "worse" in self._rates["verdict"]
        return Verdict(headline, detail, "bad" if worse else "warn" if total["unverified"] else "plain")

    def _findings(self) -> Iterator[Label]:
        total, verdicts = self._total, dict(self._rates.select("measure", "verdict").iter_rows())
        if total["blocked"] or total["running"]:
            blocked, running = f"{total['blocked']:,}", f"{total['running']:,}"
            yield (
                f"The rest: {blocked} blocked, {running} still running.",
                f"其余：已阻塞 {blocked} 个，仍在进行 {running} 个。",
            )
        if not total["previous_tasks"]:
            yield "The previous period has no tasks to compare with.", "上一周期没有可比较的任务。"
        for word, chinese in (("worse", "变差"), ("better", "改善")):
            if moved := t(", ", "、").join(self._name(m).lower() for m in MEASURES if verdicts[m] == word):
                yield (
                    f"{word.title()} than in the previous period: {moved}.",
                    f"比上一周期{chinese}：{moved}。",
                )
        if verdicts["handed_over"] == "up":
            yield (
                "Hand-overs rose. That is no failure: the agent left more decisions to people.",
                "转交人工增多。这不是失败：智能体把更多决定交给了人。",
            )
        if n := total["unverified"]:
            yield (
                f"{numbers.count(n, 'task')} completed with a failed or skipped check.",
                f"{n:,} 个任务在校验未通过或被跳过的情况下完成。",
            )

    def _tiles(self) -> Tiles:
        total = self._total

        def before(value: str) -> str:
            return t(f"before: {value}", f"上期：{value}") if total["previous_tasks"] else ""

        tiles = [Tile(t("Tasks", "任务数"), f"{total['tasks']:,}", before(f"{total['previous_tasks']:,}"))]
        for name in (*OUTCOMES[:3], "high_risk_stopped"):
            now, then = (self._count(total, name, prefix) for prefix in ("", "previous_"))
            tiles.append(
                Tile(
                    self._name(name),
                    now,
                    before(then),
                    "bad" if name == "rejected" and total[name] else "plain",
                )
            )
        note = before(_cost(total, "previous_"))
        if unknown := total["costs"] and total["tasks"] - len(total["costs"]):
            note += t("; ", "；") * bool(note) + t(
                f"unknown for {numbers.count(unknown, 'task')}", f"{unknown:,} 个任务费用未知"
            )
        return Tiles([*tiles, Tile(t("Cost", "费用"), _cost(total, ""), note)])

    def _count(self, group: Row, name: str, prefix: str) -> str:
        return f"{group[prefix + name]:,}" + (
            f" / {group[f'{prefix}high_risk']:,}" if name == "high_risk_stopped" else ""
        )

    def _rate_table(self, rates: pl.DataFrame) -> Table:
        rows = []
        for row in rates.iter_rows(named=True):
            if not (row["value"] or row["previous"]) and row["measure"] in ("blocked", "running", COST):
                continue
            show, step = (
                (numbers.dollars,) * 2 if row["measure"] == COST else (numbers.percent, numbers.points)
            )
            mark = _VERDICTS.get(row["verdict"])
            of = "" if row["count"] is None else f"{row['count']:,} / "
            change = numbers.signed(row["change"], step)
            cells: list[str | Badge] = [self._name(row["measure"]), f"{of}{row['n']:,}", show(row["value"])]
            cells += [
                figure(numbers.span(row["low"], row["high"], show)),
                show(row["previous"]),
            ]
            cells += [
                figure(change),
                Badge(t(*mark[0]), mark[1]) if mark else "",
            ]
            rows.append(cells)
        heads = (
            ("", ""),
            ("Tasks", "任务数"),
            ("This period", "本期"),
            ("Likely range", "可能范围"),
            ("Before", "上期"),
            ("Change", "变化"),
            ("", ""),
        )
        return Table([t(*head) for head in heads], rows, numeric=range(1, 6))

    def _groups(self, *, charts: bool = False) -> list[Block]:
        blocks = list[Block]()
        for column, title in (
            ("task_type", t("By task type", "按任务类型")),
            ("tenant", t("By tenant", "按租户")),
        ):
            counted = self._review.counted(column)
            if counted[column].is_null().all():
                continue
            rows = [
                [
                    group[column] or t("(none)", "（无）"),
                    *(f"{group[name]:,} ({group[f'previous_{name}']:,})" for name in ("tasks", *_BY_GROUP)),
                    f"{_cost(group, '')} ({_cost(group, 'previous_')})",
                ]
                for group in counted.head(_TABLE_ROWS).iter_rows(named=True)
            ]
            heads = [
                t(*FIELDS[column]),
                t("Tasks", "任务数"),
                *map(self._name, _BY_GROUP),
                t(*FIELDS["cost"]),
            ]
            aside = Text(
                t("Numbers of tasks, with the previous period's in brackets.", "任务数，括号内为上一周期。"),
                "aside",
            )
            chart = [self._chart(counted, column)] if charts and self._total["tasks"] else []
            table = Table(heads, rows, numeric=range(1, len(heads)))
            blocks.append(Section(title, [*chart, table, aside, *self._cut(counted.height, _TABLE_ROWS)]))
        return blocks

    def _chart(self, counted: pl.DataFrame, column: str) -> Chart:
        top = counted.filter(pl.col("tasks") > 0).head(_BARS)
        series = [
            figures.Series(
                self._name(name),
                [figures.Point(*row) for row in top.select(column, name).iter_rows()],
                _COLOURS[name],
            )
            for name in OUTCOMES
            if top[name].sum()
        ]
        return Chart(figures.bars(t("How the tasks ended", "任务结果"), series))

    def _causes(self, cases: Sequence[Block] = ()) -> Section:
        rows = [
            [self._cause(cause), f"{n:,}", self._latest_reason(cause)]
            for cause, n in self._review.causes.iter_rows()
        ]
        table = Table(
            [t("Cause", "原因类别"), t("Cases", "数量"), t("Latest reason", "最近的驳回理由")],
            rows,
            numeric=[1],
        )
        aside = Text(
            t(
                "Rejections of this period's tasks, and any others made in it.",
                "本周期任务的驳回，以及本周期内作出的其他驳回。",
            ),
            "aside",
        )
        return Section(t("Rejected, and why", "驳回及原因"), [table, aside, *cases] if rows else [])

    def _cause(self, cause: str | None) -> str:
        return t(*CAUSE_LABELS.get(cause or "", ("Not marked", "未标注")))

    def _latest_reason(self, cause: str | None) -> str:
        return shorten(
            self._review.rejected.filter(pl.col("cause").eq_missing(cause))["reason"][0] or "", 200
        )

    def _gaps(self) -> list[Block]:
        review = self._review
        shared = [t("Tasks", "任务数"), t("Before", "上期次数")]
        fields = [t(*FIELDS["tool"]), t("Field", "字段"), t("Calls", "调用次数"), *shared]
        checks = [
            t(*FIELDS["check_name"]),
            t("Skips", "跳过次数"),
            *shared,
            t("Commonest reason", "最常见的原因"),
        ]
        return [
            Section(
                t("Fields missing from tool results", "工具结果中缺失的字段"),
                self._tally(review.missing_fields, fields),
            ),
            Section(
                t("Checks that were skipped", "被跳过的校验"), self._tally(review.skipped_checks, checks)
            ),
        ]

    def _tally(self, tally: pl.DataFrame, heads: list[str]) -> list[Block]:
        rows = [
            [f"{v:,}" if isinstance(v, int) else shorten(v or "", 200) for v in row]
            for row in tally.head(_TABLE_ROWS).iter_rows()
        ]
        numeric = [at for at, kind in enumerate(tally.dtypes) if kind == pl.Int64]
        return [Table(heads, rows, numeric), *self._cut(tally.height, _TABLE_ROWS)] if rows else []

    def _cut(self, total: int, shown: int) -> list[Block]:
        said = t(f"The first {shown:,} of {total:,} are shown.", f"共 {total:,} 项，显示前 {shown:,} 项。")
        return [Text(said, "aside")] if total > shown else []

    def _list(self, rows: pl.DataFrame, item: Callable[[Row], Item]) -> list[Block]:
        items = [item(row) for row in rows.head(_ITEMS).iter_rows(named=True)]
        return [Items(items), *self._cut(rows.height, _ITEMS)] if items else []

    def _facts(self, row: Row, *names: str) -> list[Block]:
        texts = {name: "\n".join(row[name]) if isinstance(row[name], list) else row[name] for name in names}
        rows = [[t(*FIELDS[name]), shorten(text, _TEXT)] for name, text in texts.items() if text]
        return [Table(["", ""], rows, even=True)]

    def _rejected(self, row: Row) -> Item:
        facts = self._facts(
            row, "request", "response", "expected", "author", "guidelines", "example", "trace_id"
        )
        badge = Badge(self._cause(row["cause"]), "bad" if row["cause"] else "warn")
        return Item(badge, row["task_id"] or "", row["reason"] or "", about(row), facts)

    def _task(self, row: Row) -> Item:
        facts = self._facts(
            row, "agent", "owner", "risk", "unmet_checks", "reason", "outcome", "follow_up", "trace_id"
        )
        badge = Badge(
            t(*VALUES.get(row["status"], ("", ""))), "bad" if row["status"] == "rejected" else "plain"
        )
        said = "; ".join(row["unmet_checks"]) if row["unverified"] else row["reason"]
        return Item(badge, row["task_id"], about(row), shorten(said or "", 200), facts)

    def _group(self, row: Row) -> Item:
        rates = measures.rates(pl.DataFrame([row]), ())
        badge = (
            Badge(t("Worse", "变差"), "bad")
            if "worse" in rates["verdict"]
            else Badge(t("No alert", "无警示"))
        )
        size = t(numbers.count(row["tasks"], "task"), f"{row['tasks']:,} 个任务")
        return Item(badge, size, about(row), "", [self._rate_table(rates)])


def about(row: Row) -> str:
    return " · ".join(filter(None, map(row.get, ("task_type", "tenant", "business_object"))))


def _cost(group: Row, prefix: str) -> str:
    known = group[f"{prefix}costs"]
    return numbers.dollars(sum(known) if known else None)


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
