import pytest


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A small project with secrets in it, and links that lead out of it."""
    root = tmp_path.resolve() / "outer" / "project"
    files = [
        "README.md",
        "check.py",
        ".env",
        "src/app.py",
        "src/lib/util.py",
        "docs/guide.md",
        "vault/key.txt",
    ]
    for name in [*files, "../private.txt", "../home/.ssh/id"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("text\n")
    links = {
        "src/up": "../..",
        "src/notes": "../README.md",
        "src/settings": "../.env",
        "src/gone": "../../new",
    }
    for name, target in {**links, "src/loop": "loop", "deep": "src/lib"}.items():
        (root / name).symlink_to(target)
    monkeypatch.setenv("HOME", str(root.parent / "home"))
    return root
