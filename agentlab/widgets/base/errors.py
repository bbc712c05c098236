"""Errors as a widget shows them: in English and, for those that people meet there, in Chinese."""

from agentlab.errors import AgentlabError
from agentlab.records.payload import clean_text
from agentlab.reports.language import translate

PHRASES = {
    # The lab
    "The lab at {} has no trace {}; see `lab.traces()`.": "实验目录 {0} 中没有追踪 {1}，它可能已被清除。",
    "Cannot write to the lab at {}: {}.": "无法写入实验目录 {0}：{1}。",
    "There is no assessment {}, or it was deleted; {}": "这条评估不存在，或已被删除。",
    "This value is no longer loaded; open its trace again.": "此内容已不在内存中，请重新打开追踪。",
    "This run has been deleted; refresh the list.": "这次运行已被删除，请刷新列表。",
    "The {} has {} characters and the limit is {}; shorten it.": "内容有 {1} 个字符，上限为 {2}，请缩短。",
    # Filters
    "Cannot use the filter {}: {}.": "无法使用筛选条件 {0}：{1!}。",
    "there is no column {}. Text goes in single quotes. The columns are {}": (
        "没有 {0} 这一列。文本请用英文单引号括起。可用的列有 {1}"
    ),
    "it is not true or false for each row; compare it with something": "它不是一个条件，请与某个值作比较",
    "a filter is one condition on a row; for anything more, use `lab.sql`": (
        "筛选条件只能针对单行；更复杂的查询请用 `lab.sql`"
    ),
    # Uploads
    "{} has no {} column: looked for {} among {}. Name the columns with {}": (
        "文件中没有{1!}列。可用的列名有 {2}，而文件中的列是 {3}。请修改表头，或使用模板。"
    ),
    "question": "问题",
    "expected": "预期答案",
    "The columns {} could each be the {}; rename all but one.": "{0} 都可能是{1!}列，请只保留一个。",
    "{} is an old or password-protected Excel file; {}": (
        "这是旧版或加密的 Excel 文件，请另存为 xlsx 或 csv。"
    ),
    "{} is not a readable xlsx workbook ({}); {}": "无法读取此 xlsx 文件（{1}），请重新另存为 xlsx 或 csv。",
    "{} is not readable text ({}); {}": "无法读取此文件的文本（{1}），请另存为 UTF-8。",
    "{} has a table on each of the sheets {}; {}": "工作表 {1} 中都有表格，请只保留一个。",
    "{}, cell {}: its formula was never calculated. {}": "单元格 {1} 的公式尚未计算，请打开后重新保存。",
    "{}, line {}: a quoted cell does not close properly {}": "第 {1} 行：单元格的引号没有正确闭合。",
    "{}, line {}: {} cells under a header of {}. {}": (
        "第 {1} 行有 {2} 个单元格，而表头只有 {3} 列。含分隔符的单元格请加引号。"
    ),
    "{}, row {}: the expected answer {} has no question; {}": "第 {1} 行：预期答案 {2} 缺少问题。",
    # Tuning
    "Tuning needs at least {} pairs {} would have {}; {}": (
        "至少需要 {0} 条同时有问题和预期答案的问答，现在只有 {2} 条。请添加问答，或补全“预期答案”列。"
    ),
    "The question {} is in the set already; edit that pair.": "问题 {0} 已存在，请直接编辑那条问答。",
    "The preview has no pair {}.": "预览中已没有这条问答。",
    "There is no {} to undo; {}": "没有可撤销的评审。",
    "The guideline {} is {} already; {}": "准则 {0} 已被处理过。",
    "There is no guideline {}; {}": "这条准则不存在，或已被删除。",
    "This edit changes {}, which is locked; unlock it first.": "此修改涉及已锁定的 {0}，请先解锁。",
    "{} is not in the instructions; {}": "指令中没有 {0}。",
    "More feedback has come in; read the new diff first.": "有新的反馈，请先查看新的差异。",
    "Agent {} changed while this update was being tried; {}": "智能体 {0} 已发生变化，请重新更新。",
    "Agent {} would ignore the update; {}": (
        "智能体 {0} 不会使用此更新：它的函数需要 `agent_config` 参数。评审和准则均已保留。"
    ),
    "A trial needs something to score with; {}": (
        "试运行需要评分方式：请给 `lab.tune` 传入 `model=` 或 `scorers=`，或跳过试运行。"
    ),
    # Scorers and models
    "There is a scorer named {} already; choose another name.": "已有名为 {0} 的评分器，请换一个名称。",
    "ModelError: {}": "{0!}",
    "The model {} at {} could not be reached or dropped the connection {}": (
        "无法连接 {1} 上的模型 {0}，或连接已中断 {2}"
    ),
    "The model {} at {} sent nothing for {} s; {}": "{1} 上的模型 {0} 在 {2} 秒内没有响应。",
    "The model {} at {} refused the key {}; pass the `api_key=` of this endpoint: {}": (
        "{1} 上的模型 {0} 拒绝了密钥 {2}：{3}"
    ),
    "The model {} at {} cannot fit the input in its context; {}": "输入超出了模型 {0} 的上下文，请缩短。",
    "The model {} at {} answered {}": "{1} 上的模型 {0} 返回错误 {2}",
}
"""`translate` gives the notation."""


def in_both(message: str | None) -> tuple[str, str] | None:
    """The arguments of the script's `t`. Only the browser knows the reader's language."""
    return None if message is None else (message, translate(message, PHRASES))


def describe(error: BaseException) -> tuple[str, str] | None:
    """An error in the words to show beside the control that caused it."""
    named = str(error) if isinstance(error, AgentlabError) else f"{type(error).__name__}: {error}"
    return in_both(clean_text(named))
