"""Puts Copilot's six requests to the handlers, and sends their answers."""

from functools import partial
from typing import Any

from handrail._core.rpc_backend import RpcDriver
from handrail._transport.codec import pick
from handrail.copilot._requests import Kind
from handrail.events import ElicitationRequest, Request
from handrail.responses import ElicitationResponse


class Asker:
    def __init__(self, driver: RpcDriver) -> None:
        self.open: set[str] = set()
        """The requests that the runtime has not completed."""
        self.heard: set[str] | None = None
        """While the session is being resumed, those that have come or ended as events."""
        self._driver = driver

    def ask(self, kind: Kind, request: Request[Any], wire_id: Any) -> None:
        driver = self._driver

        def params(response: Any) -> dict[str, Any]:
            return {"requestId": wire_id, **kind.answer(request, response)}

        async def reply(response: Any) -> bool:
            return pick(await driver.call(kind.method, params(response)), bool, "success") is not False

        dismiss = None
        if isinstance(request, ElicitationRequest) and not driver.setup.guest:
            # An abort does not end a form, and whoever raised it would go on waiting.
            dismiss = partial(driver.request, kind.method, params(ElicitationResponse.cancel()))
        self.open.add(request.request_id)
        if self.heard is not None:
            self.heard.add(request.request_id)
        driver.host.ask(request, reply, dismiss)

    def on_completed(self, request_id: str) -> None:
        self.open.discard(request_id)
        if self.heard is not None:
            self.heard.add(request_id)
        self._driver.host.withdraw(request_id)
