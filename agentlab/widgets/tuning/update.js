import { badge, button, disclosure, empty, notice, progress, section, spinner } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { checkbox } from "../base/fields.js";
import { count, time } from "../base/format.js";
import { call, latestCall, on } from "../base/kernel.js";
import { t } from "../base/language.js";
import { confirmed } from "../base/overlay.js";
import { openTrace } from "../explorer/open.js";
import { trialView } from "./trial.js";

/** @typedef {{lines: string[], more: number, added: number, removed: number}} Part */
/** @typedef {{version: number, previous: number, trial: string, created_at: string}} Update */
/** @typedef {{digest: string | null, parts: Record<string, Part>, withoutExample: number, updates: Update[]}} Diff */
/** @typedef {{applied: boolean, version?: number, stopped?: boolean, trial: import("./trial.js").Trial | null}} Outcome */

/**
 * Step 5: the diff, the trial, the update and its rollback.
 * @param {AbortSignal} signal
 * @param {() => unknown} onchange
 * @param {(place: HTMLElement) => unknown} showChat
 */
export function updateView(signal, onchange, showChat) {
  /** @type {Diff} */
  let diff;
  let check = true;
  let working = false;
  const read = latestCall();
  const changes = h("div.stack");
  const actions = h("div.row.wrap");
  const result = h("div.stack.outcome");
  const history = h("div.stack");
  const chat = h("div", { hidden: true });
  const tag = h("input", {
    placeholder: t("Tag, such as v2", "标签，如 v2"),
    ariaLabel: t("Version tag", "版本标签"),
    size: 14,
  });
  const view = h(
    "div.stack.padded.reports.updating",
    { tabIndex: -1 },
    changes,
    actions,
    result,
    history,
    chat,
  );
  const advance = h("span.row.grow");

  /** @param {{candidate: boolean, done: number, total: number}} reached */
  function showProgress({ candidate, done, total }) {
    const side = candidate ? t("New version", "新版本") : t("Current version", "当前版本");
    fill(advance, progress(done, total, t("Trial", "试运行")), `${side} ${count(done)} / ${count(total)}`);
  }
  on("trial", showProgress, signal);

  async function refresh() {
    const before = diff?.digest;
    diff = await read("diff");
    // A finding is about one candidate, and must not stand beside another.
    if (diff.digest && diff.digest !== before && !working) fill(result);
    fill(changes, diff.digest ? diffView(diff) : !result.firstChild && nothingNew());
    fill(
      history,
      diff.updates.length > 0 &&
        section(t("Updates in force", "已生效的更新"), diff.updates.map(update), chatButton()),
    );
    drawActions();
  }

  function drawActions() {
    actions.hidden = !diff.digest;
    fill(
      actions,
      h(
        "div.grow",
        checkbox(
          t("Try it beside the current version first", "先与当前版本对比试运行"),
          check,
          (wanted) => (check = wanted),
        ),
      ),
      tag,
      button(t("Trial only", "仅试运行"), () => run("trial"), { icon: "play", disabled: working }),
      button(t("Save and update", "保存并更新"), () => apply(false), { look: "primary", disabled: working }),
    );
  }

  /** @param {boolean} force */
  const apply = (force) => run("apply", { digest: diff.digest, check, force, tag: tag.value });

  /** @param {string} request @param {object} [values] */
  async function run(request, values) {
    if (working) return;
    working = true;
    drawActions();
    const trying = request === "trial" || check;
    const doing = trying
      ? t("Both versions are answering the trial's cases…", "两个版本正在回答试运行用例…")
      : t("Updating…", "更新中…");
    const stop = trying && button(t("Stop", "停止"), () => call("stop"), { icon: "stop" });
    fill(advance);
    fill(result, h("div.row.wrap.muted", { role: "status" }, spinner(), doing, advance, stop));
    try {
      fill(result, outcomeView(await call(request, values, { slow: true }), request === "apply"));
    } catch (error) {
      fill(result);
      throw error;
    } finally {
      working = false;
      await Promise.all([refresh(), onchange()]);
    }
  }

  /** @param {Outcome} outcome @param {boolean} wanted Whether it was to be applied. */
  function outcomeView({ applied, version, stopped, trial }, wanted) {
    const kept = t(
      "Stopped. The agent is unchanged, and the next trial goes on from here.",
      "已停止。智能体保持不变，下次试运行将从此处继续。",
    );
    if (stopped) return [notice(kept, "warn")];
    const tried = trial ? trialView(trial, (id) => openTrace(view, id)) : [];
    if (applied) {
      tag.value = "";
      const text = t(
        `Updated to version ${version}. It answers from the next message on.`,
        `已更新到版本 ${version}，从下一条消息起生效。`,
      );
      return [notice(text, "good"), ...tried];
    }
    const label = t("Apply anyway", "仍然应用");
    const insist = async () =>
      (await confirmed(
        view,
        t("Apply it against the trial?", "无视试运行结果并应用？"),
        t("You can roll it back afterwards.", "之后可以回滚。"),
        label,
      )) && apply(true);
    return [
      wanted &&
        notice(
          t("Not applied. The agent is unchanged.", "未应用，智能体保持不变。"),
          "warn",
          button(label, insist),
        ),
      ...tried,
    ];
  }

  function chatButton() {
    async function open() {
      chat.hidden = false;
      if (!chat.firstChild) await showChat(chat);
      chat.scrollIntoView({ block: "nearest" });
    }
    return button(t("Open the chat preview", "打开对话预览"), open, { icon: "chat", look: "link" });
  }

  /** @param {Update} each @param {number} at */
  function update({ version, previous, trial, created_at }, at) {
    async function rollBack() {
      const text = t(
        `The prompt, examples, judge, dataset, tools and configuration return to version ${previous}. Reviews and guidelines stay.`,
        `提示词、示例、评判模型、数据集、工具和配置将回到版本 ${previous}。评审和准则保留。`,
      );
      if (
        !(await confirmed(view, t("Roll back this update?", "回滚这次更新？"), text, t("Roll back", "回滚")))
      )
        return;
      const now = await call("rollback");
      await Promise.all([refresh(), onchange()]);
      fill(result, notice(t(`Rolled back to version ${now}.`, `已回滚到版本 ${now}。`), "good"));
    }
    return h(
      "div.row.update",
      badge(t(`Version ${version}`, `版本 ${version}`), at ? "plain" : "accent"),
      h("span.grow.clip.muted", { title: trial }, t(trial, "")),
      h("span.faint.small", time(created_at)),
      at === 0 && button(t("Roll back", "回滚"), rollBack, { icon: "undo" }),
    );
  }

  return { element: h("div", view), refresh };
}

function nothingNew() {
  return empty(
    "check",
    t("Nothing to update", "没有需要更新的内容"),
    t("Review answers or accept guidelines first.", "请先评审回答或接受准则。"),
  );
}

/** @param {Diff} diff */
function diffView({ parts, withoutExample }) {
  const titles = {
    prompt: t("Prompt", "提示词"),
    examples: t("Examples", "示例索引"),
    judge: t("Guidelines judge", "准则评判模型"),
    dataset: t("Evaluation dataset", "评测数据集"),
    tools: t("Tool descriptions", "工具描述"),
    configuration: t("Configuration", "配置"),
  };
  const rows = Object.entries(titles).map(([key, title]) => {
    const { lines, more, added, removed } = parts[key];
    if (!lines.length) return h("div.row.unchanged.muted", h("span.grow", title), t("No change", "无变化"));
    const counts = [
      added > 0 && h("span.good.toned", `+${count(added)}`),
      removed > 0 && h("span.bad.toned", `−${count(removed)}`),
    ];
    const rest = more > 0 && h("div.faint", t(`and ${count(more)} more lines`, `还有 ${count(more)} 行`));
    const patch = () =>
      h("div.patch.scroll.mono", lines.filter((line, at) => at || line[0] !== "@").map(patchLine), rest);
    return disclosure(h("div.row.grow", h("strong.grow", title), counts), patch, { open: key === "prompt" });
  });
  const note = t(
    `Reviewed answers that depend on earlier turns give no example: ${withoutExample}.`,
    `${withoutExample} 条评审依赖之前的对话，不会成为示例。`,
  );
  return [
    section(t("What will change", "将要发生的变化"), h("div.card.diff", rows)),
    withoutExample > 0 && h("p.muted.small", note),
  ];
}

/** @param {string} line */
function patchLine(line) {
  if (line[0] === "@") return h("div.faint", "⋯");
  return h("div.exact", { class: { "+": "good", "-": "bad" }[line[0]] }, `${line[0]} ${line.slice(1)}`);
}
