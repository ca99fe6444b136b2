"""Scripted approvals: a handler that allows, denies or passes on actions by rules, and can log them."""

from handrail.policy._audit import AuditRecord, read_audit
from handrail.policy._policy import Policy
from handrail.policy._rules import Verdict

__all__ = ["AuditRecord", "Policy", "Verdict", "read_audit"]
