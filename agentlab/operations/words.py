"""The record's terms in English and Chinese."""

Label = tuple[str, str]

CAUSE_LABELS: dict[str, Label] = {
    "knowledge": ("Knowledge", "知识"),
    "prompt or skill": ("Prompt or skill", "提示词或技能"),
    "tool or data": ("Tool or data", "工具或数据"),
    "harness": ("Harness", "运行框架"),
    "model": ("Model", "模型"),
    "missing rule": ("Missing rule", "缺少规则"),
    "misuse": ("Misuse", "使用不当"),
    "one-off": ("One-off", "偶发"),
}

KINDS: dict[str, Label] = {
    "task": ("Task", "任务"),
    "context": ("Context", "上下文"),
    "tool": ("Tool call", "工具调用"),
    "decision": ("Decision", "决策"),
    "validation": ("Validation", "校验"),
    "rejection": ("Rejection", "驳回"),
}

VALUES: dict[str, Label] = {
    "running": ("Running", "进行中"),
    "blocked": ("Blocked", "已阻塞"),
    "completed": ("Completed", "已完成"),
    "rejected": ("Rejected", "已驳回"),
    "pass": ("Pass", "通过"),
    "fail": ("Fail", "未通过"),
    "skipped": ("Skipped", "已跳过"),
    "approved": ("Approved", "已批准"),
    "refused": ("Refused", "已拒绝"),
    "unanswered": ("Not approved", "未获批准"),
    "deny": ("Denied", "已禁止"),
}

FIELDS: dict[str, Label] = {
    "task_id": ("Task id", "任务编号"),
    "task_type": ("Task type", "任务类型"),
    "agent": ("Agent", "智能体"),
    "tenant": ("Tenant", "租户"),
    "trigger": ("Trigger", "触发方式"),
    "business_object": ("Business object", "业务对象"),
    "risk": ("Risk", "风险等级"),
    "owner": ("Owner", "负责人"),
    "plan": ("Plan", "计划步骤"),
    "outcome": ("Outcome", "结果"),
    "follow_up": ("Follow-up", "后续事项"),
    "reason": ("Reason", "原因"),
    "cost": ("Cost", "费用"),
    "source_version": ("Version", "版本"),
    "scope": ("Permission scope", "权限范围"),
    "quality": ("Data quality", "数据质量"),
    "content_hash": ("Content hash", "内容哈希"),
    "tool": ("Tool", "工具"),
    "tool_version": ("Version", "版本"),
    "schema_version": ("Schema version", "结构版本"),
    "permission": ("Permission", "权限策略"),
    "parameters": ("Parameters", "参数"),
    "parameters_hash": ("Parameter hash", "参数哈希"),
    "response": ("Response", "响应"),
    "latency_ms": ("Latency", "耗时"),
    "approval_ms": ("Wait for approval", "等待批准"),
    "error_code": ("Error code", "错误码"),
    "action": ("Chosen action", "所选动作"),
    "evidence": ("Evidence", "依据"),
    "rules": ("Rules hit", "命中规则"),
    "confidence": ("Confidence", "置信度"),
    "alternatives": ("Alternatives", "备选方案"),
    "why_no_person": ("Why no person was asked", "未询问人工的原因"),
    "validation_type": ("Type", "类型"),
    "check_name": ("Check", "校验项"),
    "request": ("Request", "请求"),
    "expected": ("Expected", "期望结果"),
    "author": ("Rejected by", "驳回人"),
    "dataset": ("Regression dataset", "回归数据集"),
}
