"""Images in a replay's history: download, storage, delivery to agents and the judge, and erasure."""

import base64
import io
import json

import pytest
import yaml
from PIL import Image

from bot.content import fixes
from bot.formats import yaml_json
from bot.formats.input_file import InvalidFileError
from bot.intercom.file_downloads import parse_file_url
from bot.intercom.links import ConversationReference
from bot.replays import auto_publish, conversations, erasure, replay_proposals
from bot.workspace import exporter
from storage.domain.images import MAX_IMAGE_BYTES
from storage.domain.simulations import ReplyCheck
from tests.fakes.conversations import create_part
from tests.fakes.provider_rules import ProviderError
from tests.harness.app import ADMIN
from tests.harness.messages import has_message, raises_message


def create_image(width=640, height=480, image_format="PNG"):
    buffer = io.BytesIO()
    Image.new("RGB", (width, height), "teal").save(buffer, image_format)
    return buffer.getvalue()


SCREENSHOT, PHOTO = create_image(), create_image(image_format="JPEG")
SCREENSHOT_BASE64, PHOTO_BASE64 = (base64.b64encode(data).decode() for data in (SCREENSHOT, PHOTO))


@pytest.fixture
async def harness(unstarted_harness):
    harness = await unstarted_harness.start_app(
        EVALDESK_AGENT=f"{unstarted_harness.agent.url}/agent", EVALDESK_FIN_SETTLE="0"
    )
    await harness.import_workspace({"evals": [{"name": "Refunds"}]})
    return harness


async def add_replay(harness, html, *later_parts, channel="conversation", attachments=()):
    """Publish a replay of the last Fin reply. Return its key and the conversation's payload."""
    raw_conversation = harness.intercom.add_conversation(html, *later_parts, create_part("fin", "No idea."))
    raw_conversation["source"] |= {"type": channel, "attachments": list(attachments)}
    replay_point = conversations.require_replayable_replies(
        await conversations.fetch_conversation(harness.ctx, ConversationReference(raw_conversation["id"]))
    )[-1]
    checks = [ReplyCheck(reply="Says '5 days'")]
    replay_proposal = await replay_proposals.propose_replay(
        harness.ctx, ADMIN, replay_point, "Refunds", origin="test", checks=checks
    )
    await auto_publish.publish_if_allowed(harness.ctx, ADMIN, replay_proposal)
    return replay_proposal.key, raw_conversation


async def run_single_trial(harness, **run_options):
    """Run the Eval with `run_options`, and return the result of its first trial."""
    await harness.run_eval(**run_options)
    return harness.trials[0].result


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://downloads.intercomcdn.com/i/o/1/a b.png?signature=a%2Fb", True),
        ("https://shop.au.intercom-attachments.com/i/1", True),
        ("https://shop.intercom-attachments-7.com/i/1", True),
        ("http://downloads.intercomcdn.com/1", False),
        ("https://downloads.intercomcdn.com:8443/1", False),
        ("https://notintercomcdn.com/1", False),
        ("https://intercomcdn.com.shop.example/1", False),
        ("https://intercomcdn.com@shop.example/1", False),
        ("https://shop.example\\.intercomcdn.com/1", False),
        ("https://[broken/1", False),
        ("cid:logo", False),
    ],
)
def test_only_intercom_file_hosts_are_allowed(url, is_allowed):
    assert (parse_file_url(url, None) is not None) == is_allowed


async def add_replay_with_images(harness):
    """Publish a replay with SCREENSHOT inline behind a redirect and PHOTO attached. Then expire their URLs."""
    inline_url = harness.intercom.host_file("moved", harness.intercom.host_file("shot", SCREENSHOT))
    attachment = {
        "name": "photo.png",
        "content_type": "image/png",
        "url": harness.intercom.host_file("photo", PHOTO),
    }
    await add_replay(harness, f'What is this? <img src="{inline_url}">', attachments=[attachment])
    harness.intercom.files.clear()


async def test_images_are_downloaded_without_the_token_and_sent_to_the_models(harness):
    await add_replay_with_images(harness)
    assert [request.headers.get("Authorization") for request in harness.intercom.file_requests] == [None] * 3
    await harness.import_workspace(
        {"articles": [{"title": f"Topic {index}", "body": f"Text {index}. " * 80} for index in range(30)]}
    )
    assert (await run_single_trial(harness, agent="builtin")).verdict == "failed"
    for role in ("agent", "judge", "search"):
        request_body = json.dumps(harness.model.get_calls(role)[-1]["body"])
        assert f"image/png;base64,{SCREENSHOT_BASE64}" in request_body
        assert f"image/jpeg;base64,{PHOTO_BASE64}" in request_body
    for role in ("judge", "agent"):
        harness.model.script_responses(role, ProviderError(400, "This model does not support image input."))
        assert (await run_single_trial(harness, agent="builtin")).verdict == "unverifiable"


async def test_external_agents_receive_images_or_the_trial_is_unverifiable(harness):
    await add_replay_with_images(harness)
    result = await run_single_trial(harness)
    assert result.verdict == "unverifiable"
    assert has_message(
        result.reason, 'The history has an image, and the agent did not answer "images_read": true.'
    )
    assert harness.agent.requests[0]["messages"][0]["images"][1] == {
        "media_type": "image/jpeg",
        "data": PHOTO_BASE64,
    }
    harness.agent.inject_fault("/agent", 413, times=1)
    assert (await run_single_trial(harness)).verdict == "unverifiable"
    harness.agent.queued_responses = [{"reply": "In 5 days.", "images_read": True}]
    assert (await run_single_trial(harness)).verdict == "passed"

    assert (await run_single_trial(harness, agent="fin", confirmed_cost=1)).verdict == "passed"
    assert [file["data"] for file in harness.intercom.fin_requests[0]["attachments"]] == [
        SCREENSHOT_BASE64,
        PHOTO_BASE64,
    ]
    url = harness.intercom.host_file("shot", SCREENSHOT)
    key, _ = await add_replay(
        harness, f'<img src="{url}">', create_part("fin", "Yes?"), create_part("customer", "See above.")
    )
    result = await run_single_trial(harness, agent="fin", only=[key])
    assert has_message(result.reason, "an image outside the customer's last message")


async def test_an_image_that_is_not_stored_makes_the_trial_unverifiable(harness):
    host_file, disallowed_url = harness.intercom.host_file, f"{harness.agent.url}/shot.png"
    harness.intercom.inject_fault("/files/down", 503)
    cases = [
        ("it is not on one of Intercom's file hosts.", [disallowed_url]),
        ("it is not on one of Intercom's file hosts.", [host_file("moved", disallowed_url)]),
        ("its link had expired. {advice}", [host_file("gone", None)]),
        ("its download failed. {advice}", [host_file("down", SCREENSHOT)]),
        (
            "it is over the limit of {megabytes} MB.",
            [host_file("large", SCREENSHOT + bytes(MAX_IMAGE_BYTES))],
        ),
        ("it is not a PNG, JPEG, GIF or WebP file.", [host_file("vector", b"<svg/>")]),
        (
            "a replay holds at most {max_images} images and {megabytes} MB.",
            [host_file(f"shot{index}", create_image(100 + index)) for index in range(11)],
        ),
    ]
    id_prefix = "An image in message {number} was not stored: "
    expected_reasons = {
        (await add_replay(harness, "Look" + "".join(f'<img src="{url}">' for url in urls)))[0]: id_prefix
        + cause
        for cause, urls in cases
    }
    old_replay = {"conversation": "1", "part": "2", "history": [{"role": "customer", "text": "Look [image]"}]}
    import_result = await harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": [{"id": "old", "replay": old_replay}]}]}
    )
    assert has_message(import_result.change.warnings[0], "“{name}” will be unverifiable. {reason}")
    expected_reasons["old"] = id_prefix + "the replay has only a placeholder. {advice}"
    await harness.run_eval(agent="fin")  # no trial reaches Fin, so no cost confirmation is required
    assert len(harness.trials) == len(expected_reasons)
    for trial in harness.trials:
        assert trial.verdict == "unverifiable" and has_message(
            trial.result.reason, expected_reasons[trial.key], number=1
        )
        assert not fixes.is_fixable(
            trial.model_copy(update={"result": trial.result.model_copy(update={"verdict": "failed"})})
        )
    reasons = "\n".join(trial.result.reason for trial in harness.trials)
    assert has_message(reasons, id_prefix + "it is over the limit of {megabytes} MB.", megabytes=5)
    assert has_message(
        reasons, id_prefix + "a replay holds at most {max_images} images and {megabytes} MB.", max_images=10
    )
    assert not (
        harness.agent.request_counts or harness.intercom.fin_requests or harness.model.get_calls("judge")
    )
    with raises_message(expected_reasons[harness.trials[0].key]):
        await fixes.start_fix(harness.ctx, ADMIN, harness.trials[0].id, "key")


async def test_tracking_pixels_and_logos_do_not_prevent_a_verdict(harness):
    host_file, remote_url = harness.intercom.host_file, f"{harness.agent.url}/logo.png"
    decorative_html = f"""How long? <img src="{remote_url}" width="1" height="1"><img src="{remote_url}?2" alt="Shop">
        <img src="{remote_url}?3" style="display: none" width="600"><img src="{host_file("logo", create_image(180, 60))}">
        <div class="gmail_signature"><img src="{host_file("banner", SCREENSHOT)}"></div>"""
    keys = [
        (await add_replay(harness, html, channel=channel))[0]
        for html, channel in (
            (decorative_html, "email"),
            (f'How long? <img src="{host_file("emoji", create_image(20, 20))}">', "conversation"),
            (f'{decorative_html}<img src="{host_file("shot", SCREENSHOT)}">', "email"),
            (f'See <img src="{remote_url}" width="800" height="600">', "email"),
        )
    ]
    await harness.run_eval()
    results = {trial.key: trial.result for trial in harness.trials}
    assert [results[key].verdict for key in keys] == ["passed", "passed", "unverifiable", "unverifiable"]
    (ignored_input,) = results[keys[0]].not_honoured
    assert has_message(ignored_input, "an image in message {number}, taken for an email's logo", number=1)
    assert set(harness.agent.request_counts) == {"/agent"}


async def test_images_are_shown_exported_imported_and_erased(harness, sign_in):
    html = f'Look <img src="{harness.intercom.host_file("shot", SCREENSHOT)}">'
    (key, first_conversation), (_, second_conversation) = (
        await add_replay(harness, html),
        await add_replay(harness, html),
    )
    [(digest,)] = await harness.execute_sql("SELECT sha256 FROM images")
    console_user = await sign_in()
    assert f'<img src="/images/{digest}"' in await console_user.get(f"/simulations/{key}")
    response = await console_user.http.get(f"/images/{digest}")
    assert (response.content_type, await response.read()) == ("image/png", SCREENSHOT)

    exported_yaml = yaml_json.dump_yaml(await exporter.export_workspace(harness.ctx))
    assert (await harness.import_workspace(exported_yaml)).change is None
    await erasure.erase_conversation(harness.ctx, first_conversation["id"])
    assert await harness.execute_sql("SELECT count(*) FROM images") == [(1,)]
    await erasure.erase_conversation(harness.ctx, second_conversation["id"])
    assert await harness.execute_sql("SELECT count(*) FROM images") == [(0,)]

    replay = yaml.safe_load(exported_yaml)["evals"][0]["simulations"][0]["replay"]
    copied_yaml = yaml.safe_dump({"evals": [{"name": "Copy", "simulations": [{"replay": replay}]}]})
    with pytest.raises(InvalidFileError, match=r"images\[1\].data: ") as raised:
        await harness.import_workspace(copied_yaml.replace(SCREENSHOT_BASE64, PHOTO_BASE64))
    assert has_message(str(raised.value), "It does not match its sha256")
    await harness.import_workspace(copied_yaml)
    assert await harness.execute_sql("SELECT data FROM images") == [], "The conversation was erased."
    await harness.import_workspace(copied_yaml.replace(replay["conversation"], "12345"))
    assert await harness.execute_sql("SELECT data FROM images") == [(SCREENSHOT,)]
