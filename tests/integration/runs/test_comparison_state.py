"""Tests for comparison cards and the confirmation to publish a Release, on runs with scripted verdicts."""

import pytest

from bot import actions
from bot.changes import publishing, releases
from bot.operator.session import OperatorRequest
from bot.runs import comparisons, lifecycle
from bot.views.action_payloads import ActionId
from storage import runs as stored_runs
from storage.domain.errors import ConfirmationRequiredError, UserError
from tests.harness.app import ADMIN
from tests.harness.messages import has_message, raises_message
from tests.harness.scripted_runs import ERROR_REASON, finish_run, record_run, save_verdicts
from tests.integration.runs.support import render_card_json
from tests.samples import ARTICLE, QUESTION

TWO_EVAL_WORKSPACE = {
    "evals": [{"name": name, "simulations": [QUESTION]} for name in ("Refunds", "Delivery")],
    "articles": [ARTICLE],
}


@pytest.fixture
async def release(service_harness):
    """Import two Evals, and return a Release that edits their article."""
    await service_harness.import_workspace(TWO_EVAL_WORKSPACE)
    await service_harness.import_workspace(
        {"articles": [{**ARTICLE, "body": "Refunds take 5 days."}]}, release="Next", publish=False
    )
    return await releases.get_or_create_release(service_harness.ctx, ADMIN, "Next")


async def start_comparison(harness, release):
    """Compare `release` with main on the Refunds Eval, without repeats. Return the comparison's id and both runs."""
    run_request = lifecycle.RunRequest(eval="", release=release)
    comparison_id = await comparisons.compare_release(harness.ctx, ADMIN, run_request, ["Refunds"], budget=0)
    async with harness.ctx.db.connection() as connection:
        comparison_report = await comparisons.get_comparison_report(connection, comparison_id)
    return comparison_id, comparison_report.before, comparison_report.after


async def record_comparison(harness, release, before_verdict, after_verdict):
    """Record a finished comparison of `release` with main that has the given verdicts, and return its id."""
    comparison_id, before, after = await start_comparison(harness, release)
    await finish_run(harness, before, [before_verdict])
    await finish_run(harness, after, [after_verdict])
    await comparisons.advance_comparisons(harness.ctx)
    return comparison_id


async def publish_without_confirmation(harness, release):
    await publishing.publish_release(harness.ctx, ADMIN, release.id, release.version, is_confirmed=False)


async def test_untested_or_broken_eval_still_requires_confirmation_after_main_changes(
    service_harness, release
):
    await record_run(service_harness, "passed", eval_name="Delivery")
    await service_harness.import_workspace({"articles": [{"title": "Hours", "body": "We open at 9."}]})
    await record_comparison(service_harness, release, "failed", "passed")
    with raises_message(
        "Some simulations that pass on main got no verdict on this Release since its last edit or main's.",
        ConfirmationRequiredError,
    ):
        await publish_without_confirmation(service_harness, release)

    await record_run(service_harness, "failed", eval_name="Delivery", release=release)
    await service_harness.import_workspace({"articles": [{"title": "Hours", "body": "We open at 10."}]})
    await record_comparison(service_harness, release, "failed", "passed")
    await record_run(service_harness, "error", eval_name="Delivery", release=release)
    with pytest.raises(ConfirmationRequiredError) as error:
        await publish_without_confirmation(service_harness, release)
    assert has_message(error.value.message, "This Release breaks {count} passing simulation.", count=1)
    card = await render_card_json(service_harness, f"release:{release.id}")
    assert "1/1 → 0/1" in card
    for message_id in ("broken", "seen once", "content changed since"):
        assert has_message(card, message_id)

    await record_run(service_harness, "passed", eval_name="Delivery", release=release)
    await publish_without_confirmation(service_harness, release)


async def test_comparison_without_verdicts_shows_the_error_and_no_publish_button(service_harness, release):
    comparison_card = await render_card_json(
        service_harness, f"comparison:{await record_comparison(service_harness, release, 'error', 'error')}"
    )
    assert ERROR_REASON in comparison_card and has_message(comparison_card, "{count} not compared", count=1)
    assert not has_message(comparison_card, "{count} broken", count=0) and not has_message(
        comparison_card, "Review and publish"
    )
    release_card = await render_card_json(service_harness, f"release:{release.id}")
    assert ERROR_REASON in release_card and not has_message(release_card, "Publish to main")
    with pytest.raises(ConfirmationRequiredError, match=ERROR_REASON):
        await publish_without_confirmation(service_harness, release)


async def test_a_comparison_shows_progress_and_can_be_cancelled(service_harness, release):
    comparison_id, before, after = await start_comparison(service_harness, release)
    await save_verdicts(service_harness, before, ["passed"])
    card = await render_card_json(service_harness, f"comparison:{comparison_id}")
    assert (
        has_message(card, "{count} of {total} trials done", count=1, total=2)
        and ActionId.CANCEL_COMPARISON in card
    )
    for click_id in ("first", "second"):
        request = OperatorRequest(actor=ADMIN, thread_key="test", key=click_id, origin="terminal")
        assert (
            await actions.handle_action(
                service_harness.ctx, request, ActionId.CANCEL_COMPARISON, str(comparison_id)
            )
            == []
        )
    card = await render_card_json(service_harness, f"comparison:{comparison_id}")
    assert has_message(card, "This comparison was cancelled before it ended.") and not has_message(
        card, "Review and publish"
    )
    async with service_harness.ctx.db.connection() as connection:
        assert (await stored_runs.get_run(connection, after.id)).status == "cancelled"


async def test_comparison_title_and_publish_button_depend_on_the_compared_branches(service_harness, release):
    main_run = await record_run(service_harness, "failed")
    first_run, second_run = [await record_run(service_harness, "passed", release=release) for _ in range(2)]

    async def render_comparison(before, after):
        comparison_id = await comparisons.compare_runs(service_harness.ctx, before.id, after.id, budget=0)
        await comparisons.advance_comparisons(service_harness.ctx)
        return await render_card_json(service_harness, f"comparison:{comparison_id}")

    for before, after, expected_sides in (
        (first_run, second_run, {"after": "3 (Next)", "before": "2 (Next)"}),
        (second_run, main_run, {"after": "1 (main)", "before": "3 (Next)"}),
    ):
        card = await render_comparison(before, after)
        assert has_message(card, "Run {after} against run {before}", **expected_sides)
        assert not has_message(card, "Review and publish")
    card = await render_comparison(main_run, second_run)
    assert has_message(card, "“{release}” against main", release="Next")
    assert has_message(card, "Review and publish")


@pytest.mark.parametrize("status", ["published", "discarded"])
async def test_closed_release_cannot_be_run_or_compared(service_harness, release, status):
    ctx = service_harness.ctx
    if status == "published":
        await publishing.publish_release(ctx, ADMIN, release.id, release.version, is_confirmed=True)
    else:
        await releases.discard_release(ctx, ADMIN, release.id)
    # `release` was loaded before it was closed, so its `status` is still "open".
    run_request = lifecycle.RunRequest(eval="Refunds", release=release)
    for use_case in (lifecycle.start_run, comparisons.compare_release):
        with raises_message(
            "The Release “{release_name}” is closed, so it cannot be run or compared. Use main or an open Release.",
            UserError,
        ):
            await use_case(ctx, ADMIN, run_request)
    assert await service_harness.execute_sql("SELECT id FROM runs") == []
