"""Sends Evaldesk the webhooks and Canvas Kit requests that Intercom would."""

import hashlib
import hmac
import io
import json
import time
import uuid

from tests.fakes import intercom
from tests.fakes.conversations import WORKSPACE_ID, get_raw_parts


class IntercomDriver:
    """Sends signed requests to the harness's web server as Intercom."""

    def __init__(self, harness):
        self._harness = harness

    async def post_signed(self, path, payload, header, algorithm, prefix="", url=None):
        """POST `payload` to `path` with its HMAC signature in `header`. Return the response's status and text."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        signature = prefix + hmac.new(intercom.SECRET.encode(), body, algorithm).hexdigest()
        async with self._harness.http.post(
            (url or self._harness.url) + path, data=io.BytesIO(body), headers={header: signature}
        ) as response:
            return response.status, await response.text()

    async def send_webhook(self, topic, item, url=None, **extra_fields):
        """Send a `topic` notification about `item`, and assert that it is acknowledged."""
        payload = {
            "type": "notification_event",
            "id": f"notif_{uuid.uuid4()}",
            "app_id": WORKSPACE_ID,
            "topic": topic,
            "created_at": int(time.time()),
            "data": {"item": item},
            **extra_fields,
        }
        assert (
            await self.post_signed(
                "/intercom/webhooks", payload, "X-Hub-Signature", hashlib.sha1, "sha1=", url
            )
        )[0] == 200

    async def tag_part(self, raw_conversation, part_index, tag_name, **extra_fields):
        """Tag the conversation part at `part_index`, and send the webhook that reports the tag."""
        part = get_raw_parts(raw_conversation)[part_index]
        part["tags"] = [tag := {"type": "tag", "id": "1", "name": tag_name}]
        partial_conversation = {
            "type": "conversation",
            "id": raw_conversation["id"],
            "conversation_parts": {"conversation_parts": [part]},
        }
        await self.send_webhook(
            "conversation_part.tag.created",
            {"type": "conversation_part_tag", "tag": tag, "conversation": partial_conversation},
            **extra_fields,
        )

    async def request_canvas(self, raw_conversation, component_id=None, stored_data=None, **input_values):
        """Open the Inbox sidebar, or submit it by pressing `component_id`. Return the resulting canvas."""
        payload = {
            "workspace_id": WORKSPACE_ID,
            "admin": {"type": "admin", "id": 2, "name": "Member"},
            "conversation": {"id": raw_conversation["id"]},
            "context": {"locale": "en"},  # the Messenger's default language, not the teammate's
        }
        if component_id:
            payload |= {
                "component_id": component_id,
                "input_values": input_values,
                "current_canvas": {"stored_data": stored_data},
            }
        status, text = await self.post_signed(
            f"/intercom/canvas/{'submit' if component_id else 'initialize'}",
            payload,
            "X-Body-Signature",
            hashlib.sha256,
        )
        assert status == 200
        return json.loads(text)["canvas"]
