"""Times one verdict under a policy of 100 rules: python tests/benchmarks/policy.py"""

import statistics
import tempfile
import time
from pathlib import Path

from handrail import actions
from handrail.policy import Policy

ALLOW = [
    *(f"shell(tool{n} run *)" for n in range(50)),
    *(f"write(package{n}/**)" for n in range(15)),
    *("read-only", "shell(pytest *)", "read(**)", "write(src/**)", "fetch(docs.python.org)"),
]
DENY = [
    *(f"shell(danger{n} *)" for n in range(16)),
    *(f"read(private{n}/**)" for n in range(5)),
    *(f"write(**/*.lock{n})" for n in range(5)),
    *("shell(rm *)", "shell(git push *)", "read(**/.env)", "read(~/.ssh/**)"),
]
LINES = [
    "git status",
    "pytest -q tests/test_app.py 2>&1 | tail -5",
    "cd src && git diff --stat > change.txt",
    "git status && rm -rf build",
]


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "src").mkdir()
        policy = Policy(allow=ALLOW, deny=DENY, root=folder)
        print(f"{len(ALLOW) + len(DENY)} rules; 2000 verdicts a line")
        for line in LINES:
            action, times = actions.Shell(command=line), []
            for _ in range(2000):
                start = time.perf_counter()
                verdict = policy.decide(action)
                times.append((time.perf_counter() - start) * 1000)
            median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"median {median:.2f} ms, 95th percentile {slow:.2f} ms  {verdict.effect:5}  {line}")


if __name__ == "__main__":
    main()
