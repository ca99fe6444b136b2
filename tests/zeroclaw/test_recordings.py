"""The recordings, and the replay's own check."""

import re
from pathlib import Path

import pytest

from handrail import ZeroClaw
from tests.zeroclaw.daemon import Replay, listening

RECORDINGS = Path(__file__).with_name("recordings")


def test_recordings_hold_no_path_or_signature():
    texts = {path.name: path.read_text() for path in RECORDINGS.iterdir()}
    assert texts
    for name, text in texts.items():
        assert not re.findall(r'["\s=]/[\w.-]+/|tui_sig', text), name


@pytest.mark.anyio
async def test_replay_fails_when_the_client_says_something_else(tmp_path, work):
    replay = Replay(RECORDINGS / "streamed_text.jsonl", tmp_path)
    with pytest.raises(AssertionError, match="Insult me"), listening(replay.serve) as endpoint:
        async with ZeroClaw("test", endpoint=endpoint) as agent, agent.session(cwd=work) as session:
            await session.run("Insult me")
