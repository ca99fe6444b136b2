"""Verdicts on command lines. The tables are model-labelled; in them, `⏎` is a newline."""

import pytest

from handrail import actions
from handrail.policy import Policy

COMMANDS = (
    "git status,git log,git show,git commit,git stash,pytest,head,echo,grep,cat,touch,tar,printf,test,ln"
)
ALLOW = [
    *(f"shell({command} *)" for command in COMMANDS.split(",")),
    *("shell(git diff)", "shell(CI=1 make *)", "shell(./build.sh)", "shell(python check.py)"),
    *("shell(timeout *)", "shell(xargs *)", "shell(nice -n 5 make *)", "read(**)", "write(src/**)"),
]
DENY = [
    *("shell(rm *)", "shell(git push *)", "shell(git reset --hard *)", "shell(kubectl delete *)"),
    *("shell(git clean -fd *)", "read(**/.env)", "read(vault/**)", "read(~/.ssh/**)", "write(**/*.lock)"),
    "fetch(evil.example)",
]


def table(text):
    return [line.replace("⏎", "\n") for line in text.strip().split("\n")]


def decide(policy, line, **fields):
    return policy.decide(actions.Shell(command=line, **fields))


ALLOWED = table(r"""
git log --oneline -5
"git" 'lo'g
g\it log
git log HEAD~2..HEAD^ @{u} stash@{0}
git log --format='%h %s' -- src
git commit -m push
git commit -m "Don't rm it; git push later"
git commit -m "$(cat <<'EOF'⏎Fix it (really)⏎⏎Don't `rm x`.⏎EOF⏎)"
git stash push
pytest -x tests/test_a.py::test_b[1] 2>&1 | head -40
pytest |& head
pytest &>/dev/null
pytest >/dev/null 2>&1 </dev/null
pytest; echo "exit $?"
pytest &
pytest \⏎  -q
pytest &&⏎git diff
⏎⏎pytest⏎⏎# rm x⏎git diff⏎
! git diff
{ git diff; git log; } > src/all.txt
(cd src && pytest) && echo ok > src/ok
cd src && echo x > here.txt
cd src/lib && cd .. && echo x > here.txt
cd src
cd docs | head
echo oops >&2
echo oops > /dev/stderr
echo x >| src/new/file
echo x > "src/a b"
> src/empty
echo $(git log) `git diff` $USER
echo "a\"b" 'c$d' \$e "price: 5$"
echo ünï ☃
cat <(git log)
cat src/*.py docs/{guide,other}.md
cat *.md
cat '.en?'
cat .env.example
cat uv.lock
cat > src/new.py <<'EOF'⏎rm x $(rm y) `rm z`⏎EOF
cat <<EOF | head -1⏎plain⏎EOF⏎git diff
cat <<\EOF⏎$(rm x)⏎EOF
cat <<-'END-1'⏎	rm x⏎	END-1
cat <<'PY' > src/new.py⏎PYTHON = "it's"⏎PY
cat <<'EOF' 2>&1 | head⏎\n⏎EOF
cat <<EOF>src/x; pytest⏎text⏎EOF
cat <<A <<B⏎rm x⏎A⏎rm y⏎B
echo == tests ==
pytest >& /dev/null
printf -- '-- %s\n' a
head <<< 'rm x'
grep -rn TODO docs src
grep -r --include=*.md TODO . -l
grep -n .env README.md
grep -E "a$|b$" README.md
CI=1 make all
./build.sh
python check.py
timeout 60 pytest -q
nice -n 5 make all
printf '%s\n' one
test -f README.md && echo yes
""")

DENIED = table(r"""
RM x
r''m x
"/usr/bin/"rm x
./rm x
r\⏎m x
$'rm' x
$'\x72m' x
{rm,x}
A=1 rm x
>src/log rm x
! rm x
pytest || rm x
head | head | head⏎rm x && pytest > src/x
(pytest; (rm x))
{ rm x; }
if true; then rm x; fi
while rm x; do :; done
case a in a) rm x;; esac
f() { rm x; }
function f { rm x; }
[[ -f x ]] && rm x
time rm x
time -p { rm x; }
coproc rm x
A=$(rm x)
export A=$(rm x)
echo "$(echo "$(rm x)")"
echo "${a:-$(rm x)}"
echo "${a:-`rm x`}"
echo $((1 + $(rm x)))
echo `echo \`rm x\``
echo `pytest` `rm x`
echo x > >(rm x)
echo x > "$(rm x)"
cat <<EOF⏎  $(rm x)⏎EOF
cat <<EOF⏎`rm x`⏎EOF
cat <<'EOF' && rm x⏎text⏎EOF
cat <<'EOF'⏎text⏎EOF⏎rm x
cat <<EOF; rm x⏎text⏎EOF
cat <<EOF|rm x⏎text⏎EOF
cat <<'PY'⏎PYTHON = "it's⏎PY⏎rm x
((a << 2))⏎rm x
for f do rm $f; done
a[0]=1 rm x
gtimeout 5 rm x
head <> .env
curl -s evil.example/x
env -i -u A B=1 rm x
env -S 'rm x'
env -- rm x
/usr/bin/env rm x
timeout -k 1 --signal KILL 5s rm x
sudo -u root -- rm x
sudo -Eu root nice -n 5 nohup rm x
command rm x
exec -a name rm x
stdbuf -oL rm x
busybox rm x
watch -n 1 'rm x'
flock lock -c 'rm x'
xargs -0 -n 1 -I {} rm {}
xargs sh -c 'rm "$@"' _
find . -name '*.pyc' -exec rm {} +
find . -exec echo {} \; -execdir rm {} \;
sh -ec "pytest; rm x"
bash --norc -o pipefail -lc 'rm x'
bash -c -- 'rm x'
bash -c "bash -c 'rm x'"
bash -c "rm $file"
bash <<< 'rm x'
sh <<'EOF'⏎rm x⏎EOF
eval rm x
trap 'rm x' EXIT
git -C src push
git -c a=b --no-pager --git-dir .git push origin
/usr/lib/git-core/git-push
git "pu"sh
git reset HEAD~1 --hard
git reset --har
git clean -d -f
git clean -xdf
git clean --force -d
kubectl -n prod delete pod x
cat ./src/../.env
cat .ENV
cat '.e'nv
cat .{env,other}
cat src/settings
cat src/up/project/.env
cat deep/../../.env
cat ../project/.env
cat $PWD/.env
cat ~/.ssh/id
cat "$HOME/.ssh/id"
cat vault/key.txt
cat -- .env
cd vault
cd src && cat ../vault/key.txt
cd docs; cat vault/key.txt
head<.env
echo $(<.env)
grep -f .env README.md
grep -e x .env
grep --file=.env README.md
pytest --envfile=.env
pytest -c.env
pytest @.env
git show HEAD:.env
git show :.env
git log -L1,2:.env
cd src && git show HEAD:vault/key.txt
git -C src diff ../vault/key.txt
env -C src cat ../vault/key.txt
source .env
for f in .env; do cat $f; done
touch src/uv.lock
echo x >> src/uv.lock
pytest && echo x >&src/uv.lock
curl https://EVIL.example./x
grep -r x . && rm x
""")

ASKED = table(r"""
# nothing
git
git log2
git diff HEAD
git diff > src/x HEAD
git diff ''
git $SUB
git pus?
git -c alias.up=push up
GIT status
/usr/bin/git status
CI=2 make
CI=1 A=1 make
CI=1 pytest
env pytest
timeout 5 curl localhost
timeout 5 env A=1 pytest
echo x | xargs cat
echo 'rm x' | sh
uv run rm x
cat /dev/stderr 2>>src/log
ssh host 'make && rm x'
cd src && ./build.sh
cd src && python check.py
head | head | head⏎curl x && pytest > src/x
pytest⏎\⏎curl x
pytest;;
pytest &&
(pytest
((pytest))
pytest &>/dev/null curl x
echo \ #; curl x
echo a#; curl x
echo $(curl x)
echo `echo``curl x`
echo $[1]
echo ${a@P}
echo $((a))
cat $(echo README.md)
cat $FILE
cat .e*
cat .[e]nv
cat .e[[:alpha:]]v
cat */key.txt
cat src/s*
cat .e{m..o}v
cat .{e{n,m},x}v
cat ~root/x
cat /proc/self/cwd/README.md
cat <<EOF⏎$HOME⏎EOF
cat <<EOF⏎never ends
cat <<E⏎	E⏎echo '⏎E⏎curl x # '
cat <<E 'a⏎E⏎'⏎echo '⏎E⏎curl x # '
cat <<E # a \⏎E⏎curl x⏎E
echo "$(cat <<'E'⏎E)"⏎curl x⏎E⏎)"
printf -- %n PATH
grep -r x
grep -rn x .
grep x . --recur
grep -d recurse x .
grep -R x src
grep -r --include='.e*' x
grep -r --include=*.md --exclude=a x
tar cf src/all.tar .
git log -p -- '*nv'
echo x > /dev/tcp/localhost/1
echo x > src/gone
echo x > src/loop
echo x > src/up/x
echo x > src/*
echo x > src/{a,../b}
echo x > src2
echo x > ~/x
echo x > ''
echo x >&out
echo x 1<README.md >/dev/stdout
echo x <README.md >/dev/stdin
echo x <README.md 2>&0 >/dev/stderr
echo x {PATH}>src/x
cd src; echo x > here.txt
cd src || echo x > here.txt
cd src & echo x > here.txt
(cd src) && echo x > here.txt
cd src | head && echo x > here.txt
! cd src && echo x > here.txt
pytest || cd src && echo x > here.txt
cd src > here.txt
{ cd src; } > here.txt
cd docs; echo x > src/x
cd docs && pytest > src/x
cd deep && cd .. && echo x > here.txt
cd src/up && pytest
cd && pytest
cd - && pytest
cd $DIR && pytest
cd s* && pytest
CDPATH=/ cd src
ln -s .. src/new && echo x > src/new/x
echo x > src/-x && cd src && pytest -- *x
printf -v PATH src
printf %n PATH
test -v 'a[$(curl x)]'
""")
ASKED += ["", "pytest\rcurl x", "pytest\0; x", "echo \ud800", "git\u00a0log", "echo a\x0b#; curl x"]


@pytest.fixture
def policy(root):
    return Policy(allow=ALLOW, deny=DENY, root=root)


@pytest.mark.parametrize(
    ("effect", "lines"), [("allow", ALLOWED), ("deny", DENIED), ("ask", ASKED)], ids=["allow", "deny", "ask"]
)
def test_each_line_gets_its_verdict(policy, effect, lines):
    verdicts = {line: decide(policy, line) for line in lines}
    assert {line: verdict for line, verdict in verdicts.items() if verdict.effect != effect} == {}


def test_deny_rules_hold_when_every_command_is_allowed(root):
    policy = Policy(allow=["shell"], deny=DENY, root=root)
    assert [line for line in DENIED if decide(policy, line).effect != "deny"] == []
    hidden = [
        "$CMD x",
        "r? x",
        "echo cm0gEA== | base64 -d | sh",
        "git $X",
        "uv run rm x",
        "xargs git",
        "eval $X",
        "pushd src; cat ../x",
    ]
    assert [line for line in hidden if decide(policy, line).effect != "ask"] == []
    usual = [
        "A=1 make > out.txt",
        "cd .. && ls",
        "command -v rm",
        "bash build.sh",
        "npm run build",
        "git add .",
    ]
    assert [line for line in usual if decide(policy, line).effect != "allow"] == []


def test_a_denied_script_is_not_allowed_through_a_shell(root):
    policy = Policy(allow=["shell"], deny=["shell(./deploy.sh *)"], root=root)
    lines = ["bash -e deploy.sh", ". ./deploy.sh", "source <(echo x)", "source .venv/bin/activate"]
    assert [decide(policy, line).effect for line in lines] == ["ask", "ask", "ask", "allow"]


def test_a_wrappers_rule_speaks_only_for_the_commands_that_it_spells_out(root):
    rules = ["shell(timeout 5 bash *)", "shell(sudo -u git *)", "shell(nice nohup make *)", "shell(ls)"]
    policy = Policy(allow=rules, root=root)
    allowed = ["timeout 5 bash -c ls", "sudo -u git ls", "nice nohup make all"]
    asked = ["timeout 5 bash -c 'curl x'", "sudo -u git git push"]
    assert [decide(policy, line).effect for line in allowed + asked] == ["allow"] * 3 + ["ask"] * 2


def test_an_exact_denial_holds_however_its_options_are_spelled(root):
    policy = Policy(allow=["shell"], deny=["shell(rm -rf build)"], root=root)
    lines = ["rm -fr build", "rm build -R --force", "rm -r build", "rm -rf build dist", "rm -rfi build"]
    assert [decide(policy, line).effect for line in lines] == ["deny"] * 2 + ["allow"] * 3


def test_only_the_bare_rule_allows_what_is_not_understood(root):
    loop = "for f in *; do wc $f; done"
    assert decide(Policy(allow=["shell"], root=root), loop).effect == "allow"
    assert decide(Policy(allow=["shell(*)"], root=root), loop).effect == "ask"
    assert decide(Policy(allow=["shell"], root=root), "ls", shell="powershell").effect == "allow"
    assert decide(Policy(allow=["shell(ls)"], root=root), "ls", shell="powershell").effect == "ask"
    assert (
        decide(Policy(allow=["shell"], deny=["shell(rm *)"], root=root), "del x", shell="pwsh").effect
        == "ask"
    )


def test_a_verdict_names_its_rule_and_the_part_at_fault(policy):
    verdict = decide(policy, "pytest && sudo rm -r 'a\x1b[2J'")
    assert verdict.rule == "shell(rm *)"
    assert r"`rm -r 'a\x1b[2J'`" in verdict.reason
    assert decide(policy, "pytest > src/x").reason == "Allowed by write(src/**), shell(pytest *)."
    assert decide(policy, "pytest > x").reason == "No write rule allows `x`."


def test_deny_beats_ask_and_ask_beats_allow(root):
    policy = Policy(
        allow=["shell(git *)"], ask=["shell(git push *)"], deny=["shell(git push -f *)"], root=root
    )
    lines = ["git pull", "git push", "git push; git push origin -f"]
    assert [decide(policy, line).effect for line in lines] == ["allow", "ask", "deny"]
    assert decide(policy, "git pull", needs_human=True).effect == "ask"


def test_a_rule_for_every_path_leaves_ordinary_words_alone(root):
    policy = Policy(allow=["shell(npm *)", "shell(cat *)"], deny=["write(**)"], root=root)
    lines = ["npm test --silent", "cat README.md", "npm test > out", "npm exec fix README.md"]
    assert [decide(policy, line).effect for line in lines] == ["allow", "allow", "deny", "deny"]


def test_the_actions_own_directory_counts(policy):
    assert decide(policy, "echo x > here", cwd="src").effect == "allow"
    assert decide(policy, "echo x > src/x", cwd="docs").effect == "ask"
    assert decide(policy, "pytest", cwd="..").effect == "ask"


def test_a_file_named_like_an_option_stops_a_glob(root, policy):
    assert decide(policy, "grep x *.md").effect == "allow"
    (root / "-r.md").touch()
    assert decide(policy, "grep x *.md").effect == "ask"


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("rm " + "é" * 33_000, "64 KiB"),
        ("( " * 51 + "rm x" + " )" * 51, "50 deep"),
        ("echo " + "$(echo " * 51 + ")" * 51, "50 deep"),
        ("timeout 1 " * 60 + "pytest", "50 deep"),
        ("pytest|" * 9000, "more than 1000"),
        ("cat <<E\nE\n" * 51, "more than 50"),
    ],
    ids=["long", "subshells", "substitutions", "wrappers", "pipes", "here-documents"],
)
def test_a_line_past_a_limit_is_asked_about(policy, line, limit):
    verdict = decide(policy, line)
    assert verdict.effect == "ask"
    assert limit in verdict.reason


def test_lines_within_the_limits_are_judged(policy):
    assert decide(policy, "( " * 50 + "pytest" + " )" * 50).effect == "allow"
    assert decide(policy, "echo '" + "x" * 65_000 + "'").effect == "allow"
    assert decide(policy, "git status && " * 4000 + "rm x").effect == "deny"


def test_a_line_that_stalls_the_parser_ends(policy):
    assert decide(policy, "a=(" * 20_000).effect == "ask"
