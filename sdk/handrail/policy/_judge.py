"""Gathers what the rules say about the parts of one action. A denial ends the matter at once."""

import fnmatch
import os
import posixpath
from collections.abc import Callable, Collection, Sequence

import attrs

from handrail.policy._hosts import possible_hosts
from handrail.policy._paths import MAX_ENTRIES, Files, TooManyFilesError, below
from handrail.policy._rules import Rule, Rules, Verdict


class DeniedError(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def quote(text: str) -> str:
    """The agent's text, short and harmless enough for a reason."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:120])
    return f"`{shown}{'...' * (len(text) > 120)}`"


@attrs.define
class Judge:
    rules: Rules
    root: str
    own_files: Collection[str]
    """The policy's file and its audit log."""
    files: Files = attrs.Factory(Files)
    free: bool = False
    """The action needs no rule unless some part of it does, as with `cd src`."""
    _asked: Verdict | None = None
    _allowed_by: dict[str, None] = attrs.Factory(dict)
    _guards: dict[str, list[tuple[Rule, str]]] = attrs.Factory(dict)
    _sweeps: dict[tuple[object, ...], Callable[[], None]] = attrs.Factory(dict)

    def verdict(self) -> Verdict:
        # Walking directories is slow and can only lead to "ask", so it comes last.
        for sweep in self._sweeps.values():
            if self._asked is None:
                sweep()
        if self._asked:
            return self._asked
        if not self._allowed_by:
            if self.free:
                return Verdict(
                    effect="allow", reason="Changing to a directory inside the root needs no rule."
                )
            return Verdict(effect="ask", reason="No rule allows this action.")
        rules = list(self._allowed_by)
        return Verdict(effect="allow", rule=rules[0], reason=f"Allowed by {', '.join(rules)}.")

    def allow(self, rule: Rule) -> None:
        self._allowed_by[rule.text] = None

    def ask(self, reason: str, rule: Rule | None = None) -> None:
        if self._asked is None or (rule and self._asked.rule is None):
            self._asked = Verdict(effect="ask", rule=rule.text if rule else None, reason=reason)

    def restrict(self, rule: Rule, what: str, *, certain: bool = True) -> None:
        """Apply a deny or ask rule that matches `what`, or that might."""
        if not certain:
            self.ask(f"The {rule.effect} rule {rule.text} might match {what}.", rule)
        elif rule.effect == "ask":
            self.ask(f"The rule {rule.text} requires approval for {what}.", rule)
        else:
            reason = (
                f"The rule {rule.text} forbids {what}. Go on without it, or tell the user that you need it."
            )
            raise DeniedError(Verdict(effect="deny", rule=rule.text, reason=reason))

    def unknown(self, what: str, *kinds: str) -> None:
        """Something cannot be seen, so any rule of these kinds that restricts might match it."""
        for kind in kinds:
            for rule in self.rules.restricting[kind][:1]:
                self.restrict(rule, what, certain=False)

    def opaque(self, kind: str, what: str, allowed_by: Rule | None = None) -> None:
        """Judge an action of which only the kind is known."""
        for rule in self.rules.restricting[kind]:
            if rule.bare:
                self.restrict(rule, what)
        if allowed_by := allowed_by or self.rules.blanket.get(kind):
            self.allow(allowed_by)
            self.unknown(what, kind, *(("read", "write") if kind == "shell" else ()))
        else:
            self.ask(f"No pattern can allow {what}.")

    def url(self, url: str, *, bare_too: bool = True) -> None:
        for rule in self.rules.restricting["fetch"]:
            if (bare_too or not rule.bare) and any(map(rule.matches_host, possible_hosts(url))):
                self.restrict(rule, f"fetching {quote(url)}")

    def guard(self, kind: str, names: Sequence[str], *, certain: bool = True, is_path: bool = True) -> None:
        """Hold a file, under each of its names, to the rules that restrict `kind`.

        A word that may be no path at all, as the `test` in `npm test`, escapes rules that match any path.
        """
        for name in names:
            if rule := self._restriction(kind, name, is_path):
                self.restrict(
                    rule, f"{'reading' if kind == 'read' else 'writing'} {self.show(name)}", certain=certain
                )

    def permit(self, kind: str, path: str, *, whole_tree: bool = False) -> Rule | None:
        """The rule that allows `kind` on a resolved path."""
        for rule in self.rules.allowing[kind]:
            if (pattern := rule.path) is None:
                return rule
            base = posixpath.normpath(posixpath.join(self.root, pattern.base))
            if (pattern.whole_tree or not whole_tree) and pattern.matches(path, base):
                return rule
        return None

    def access(self, kind: str, path: str, directory: str, *, needs_rule: bool = True) -> str | None:
        """Judge opening `path`, and return where it leads."""
        names = self.files.names(path, directory) if path else None
        if names is None:
            self.guard(kind, [posixpath.normpath(posixpath.join(directory, path[:4096]))])
            self.opaque(
                kind,
                f"{quote(path)}, which may lead anywhere",
                None if needs_rule else self.rules.blanket["shell"],
            )
            return None
        self.guard(kind, names)
        if kind == "write" and names[-1] in self.own_files:
            self.ask(f"{self.show(names[-1])} is the policy's own file, so changing it needs approval.")
        if rule := self.permit(kind, names[-1]):
            self.allow(rule)
        elif needs_rule:
            self.ask(f"No {kind} rule allows {self.show(names[-1])}.")
        return names[-1]

    def sweep(
        self,
        kind: str,
        directory: str,
        *,
        follow: bool = False,
        needs_rule: bool = False,
        only: tuple[str, ...] = (),
    ) -> None:
        """Ask if going through `directory` would reach a file that is restricted, or that has no rule.

        Args:
            follow: Links to directories are entered.
            only: Globs for the paths that are opened, if not all are.
        """

        def run() -> None:
            try:
                self._walk(kind, directory, follow, needs_rule, only)
            except TooManyFilesError:
                self.ask(
                    f"{self.show(directory)} has over {MAX_ENTRIES} files to check. Name a smaller part."
                )

        self._sweeps[kind, directory, follow, needs_rule, only] = run

    def show(self, path: str) -> str:
        relative = below(path, self.root)
        return quote(path if relative is None else relative or ".")

    def _walk(self, kind: str, top: str, follow: bool, needs_rule: bool, only: tuple[str, ...]) -> None:
        covered = not needs_rule or self.permit(kind, top, whole_tree=True) is not None
        folded = top.lower()
        near = any(
            not rule.path or rule.path.anywhere or below(folded, base) is not None or below(base, folded)
            for rule, base in self._bases(kind)
        )
        if covered and not near and not (follow and (needs_rule or self._bases(kind))):
            return
        todo, seen = [top], {top}
        while todo:
            for entry in self.files.entries(todo.pop()):
                path = entry.path.replace(os.sep, "/")
                linked = follow and entry.is_symlink()
                target = self.files.resolve(path) if linked else path
                if target is None:
                    return self.ask(f"There is no telling where the link {self.show(path)} leads.")
                if os.path.isdir(target) if linked else entry.is_dir(follow_symlinks=False):
                    if target not in seen:
                        seen.add(target)
                        todo.append(target)
                    continue
                if only and not any(fnmatch.fnmatch(path.lower(), f"*{glob.lower()}") for glob in only):
                    continue
                if rule := self._restriction(kind, path) or (linked and self._restriction(kind, target)):
                    reason = f"{self.show(top)} holds {self.show(path)}, which the rule {rule.text} covers."
                    return self.ask(f"{reason} Name the files or a smaller directory.", rule)
                if needs_rule and (follow or not covered) and not self.permit(kind, target):
                    return self.ask(
                        f"No {kind} rule allows {self.show(target)}, reached from {self.show(top)}."
                    )

    def _restriction(self, kind: str, path: str, is_path: bool = True) -> Rule | None:
        folded = path.lower()
        for rule, base in self._bases(kind):
            if (pattern := rule.path) is None or pattern.everything:
                if is_path and (pattern is None or pattern.matches(folded, base)):
                    return rule
            elif (pattern.anywhere or folded.startswith(base)) and pattern.matches(folded, base):
                return rule
        return None

    def _bases(self, kind: str) -> list[tuple[Rule, str]]:
        """Each rule that restricts, with every name of the place where its pattern starts."""
        if kind not in self._guards:
            starts = [(rule, rule.path.base if rule.path else "") for rule in self.rules.restricting[kind]]
            names = {
                base: self.files.names(base, self.root) or [posixpath.join(self.root, base)]
                for base in {base for _, base in starts}
            }
            self._guards[kind] = [(rule, name.lower()) for rule, base in starts for name in names[base]]
        return self._guards[kind]
