"""Sends Evaldesk the events and interactions that Slack would."""

import asyncio
import json
import time
import uuid
from urllib.parse import urlencode

from slack_sdk.signature import SignatureVerifier

from tests.fakes import slack
from tests.fakes.block_kit import extract_texts


def get_message_text(message):
    """Return the text in the blocks of `message`, one line per text element."""
    return "\n".join(extract_texts(message["blocks"]))


class SlackDriver:
    """Sends payloads to Evaldesk as Slack: by signed HTTP, or by Socket Mode if `uses_socket` is set."""

    def __init__(self, harness):
        self._harness, self.uses_socket = harness, False

    async def send_payload(self, payload, url=None, **headers):
        """Send an event or interaction `payload`. Return the status and body of its acknowledgement."""
        is_event = payload["type"] in ("event_callback", "url_verification")
        if self.uses_socket:
            envelope = {
                "envelope_id": uuid.uuid4().hex,
                "type": "events_api" if is_event else "interactive",
                "payload": payload,
            }
            await self._harness.slack.sockets[-1].send_json(envelope)
            return 200, (
                await self._harness.slack.acks.setdefault(envelope["envelope_id"], asyncio.Future())
            ).get("payload")
        body, timestamp = (
            json.dumps(payload) if is_event else urlencode({"payload": json.dumps(payload)}),
            str(int(time.time())),
        )
        signed_headers = {
            "Content-Type": "application/json" if is_event else "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": timestamp,
            "X-Slack-Signature": SignatureVerifier(slack.SECRET).generate_signature(
                timestamp=timestamp, body=body
            ),
        }
        async with self._harness.http.post(
            f"{url or self._harness.url}/slack/events", data=body, headers=signed_headers | headers
        ) as response:
            return (
                response.status,
                await response.json()
                if response.content_type == "application/json"
                else await response.text(),
            )

    async def send_event(self, event, **extra_fields):
        """Send `event` as an Events API callback, and assert that it is acknowledged."""
        status, _ = await self.send_payload(
            {
                "type": "event_callback",
                "team_id": slack.TEAM_ID,
                "event_id": uuid.uuid4().hex,
                "event": event,
                **extra_fields,
            }
        )
        assert status == 200

    def open_thread(self, user="UADMIN", channel="C1", ts=None):
        """Return the thread at `ts` as `user`. Without `ts`, the first message starts a new thread."""
        return SlackThread(self._harness, user, channel, ts)


class SlackThread:
    """One user's view of a Slack thread.

    `send_message` and `click_control` wait for the worker unless `wait` is false, and return the text of the
    messages that Operator posted in the meantime.
    """

    def __init__(self, harness, user, channel, ts):
        self.harness, self.user, self.channel, self.ts = harness, user, channel, ts

    def as_user(self, user):
        """Return the same thread for another `user`."""
        return SlackThread(self.harness, user, self.channel, self.ts)

    @property
    def messages(self):
        """The messages that Evaldesk has posted in this thread."""
        return [
            message
            for message in self.harness.slack.messages
            if message["channel"] == self.channel and self.ts in (message.get("thread_ts"), message["ts"])
        ]

    async def _collect_replies(self, delivery, wait):
        previous_count = len(self.harness.slack.messages)
        await delivery
        if wait:
            await self.harness.wait_until_idle()
        return "\n".join(map(get_message_text, self.harness.slack.messages[previous_count:]))

    async def send_message(self, text, mention=True, wait=True):
        """Post `text` in the thread.

        As in Slack, a mention in a channel is delivered twice: as a `message` event and as an `app_mention`
        event.
        """
        ts, is_direct_message = self.harness.slack.generate_ts(), self.channel.startswith("D")
        text = f"<@{slack.BOT_USER_ID}> " * (mention and not is_direct_message) + text
        event = {
            "user": self.user,
            "channel": self.channel,
            "ts": ts,
            "text": text,
            **({"thread_ts": self.ts} if self.ts else {}),
        }
        self.ts = self.ts or ts
        self.harness.slack.history.append(event)
        event_variants = [{"type": "message", "channel_type": "im" if is_direct_message else "channel"}] + [
            {"type": "app_mention"}
        ] * (mention and not is_direct_message)
        return await self._collect_replies(
            asyncio.gather(
                *(self.harness.slack_driver.send_event({**event, **variant}) for variant in event_variants)
            ),
            wait,
        )

    def find_control(self, label):
        """Return (message, action) for the newest button or menu option labelled `label`."""
        for message in reversed(self.messages):
            for block in message["blocks"]:
                for element in (
                    [block["accessory"]]
                    if "accessory" in block
                    else block["elements"]
                    if block["type"] == "actions"
                    else []
                ):
                    for choice in element.get("options", [element] if element["type"] == "button" else []):
                        if choice["text"]["text"] == label:
                            selection = (
                                {"value": choice["value"]}
                                if choice is element
                                else {"selected_option": choice}
                            )
                            return message, {
                                "type": element["type"],
                                "action_id": element["action_id"],
                                "block_id": "b",
                                **selection,
                            }
        raise AssertionError(
            f"no control is labelled “{label}” in:\n" + "\n--\n".join(map(get_message_text, self.messages))
        )

    async def click_control(self, control, wait=True):
        """Click `control`, which is a label or a result of `find_control`."""
        message, action = self.find_control(control) if isinstance(control, str) else control
        payload = {
            "type": "block_actions",
            "team": {"id": slack.TEAM_ID},
            "user": {"id": self.user},
            "channel": {"id": self.channel},
            "container": {"type": "message", "message_ts": message["ts"]},
            "message": {"ts": message["ts"], "thread_ts": self.ts},
            "actions": [{**action, "action_ts": self.harness.slack.generate_ts()}],
        }

        async def send_click():
            assert (await self.harness.slack_driver.send_payload(payload))[0] == 200

        return await self._collect_replies(send_click(), wait)
