"""The sessions that an agent has stored."""

from datetime import datetime

from handrail.acp._peer import Peer, list_at, text_at
from handrail.errors import HandrailError, ProtocolError, RpcError, SessionNotFoundError
from handrail.results import SessionInfo
from handrail.wire.codec import pick
from handrail.wire.rpc import Connection

RESOURCE_NOT_FOUND = -32002


def explain(peer: Peer, error: RpcError) -> HandrailError:
    """The error of a call whose only resource is a stored session."""
    return SessionNotFoundError(str(error)) if error.code == RESOURCE_NOT_FOUND else peer.explain(error)


async def list_sessions(rpc: Connection, peer: Peer) -> list[SessionInfo]:
    peer.require("list its sessions", "sessionCapabilities", "list")
    found: dict[str, SessionInfo] = {}
    cursors: set[str] = set()
    params: dict[str, str] = {}
    while True:
        try:
            page = await rpc.call("session/list", params)
        except RpcError as error:
            raise peer.explain(error) from None
        for item in list_at(page, "sessions"):
            if session_id := text_at(item, "sessionId"):
                found[session_id] = SessionInfo(
                    id=session_id,
                    title=pick(item, str, "title"),
                    cwd=pick(item, str, "cwd"),
                    updated_at=pick(item, datetime, "updatedAt"),
                )
        if not (cursor := text_at(page, "nextCursor")):
            return list(found.values())
        if cursor in cursors:
            raise ProtocolError("The agent's list of sessions goes round in a circle.")
        cursors.add(cursor)
        params = {"cursor": cursor}
