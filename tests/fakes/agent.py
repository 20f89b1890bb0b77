"""A fake of a team's own agent, which Evaldesk calls over HTTP."""

from aiohttp import web

from tests.fakes.server import FakeServer


class FakeAgent(FakeServer):
    """Records each turn in `requests`, and replies from `queued_responses`, or with `responder` if it is empty."""

    def __init__(self):
        super().__init__()
        self.requests, self.queued_responses = [], []
        self.responder = lambda body: {"reply": "Refunds take 5 days."}
        self.app.router.add_post("/agent", self._handle_turn)

    async def _handle_turn(self, request):
        self.requests.append(
            body := {**await request.json(), "authorization": request.headers.get("Authorization")}
        )
        return web.json_response(
            self.queued_responses.pop(0) if self.queued_responses else self.responder(body)
        )
