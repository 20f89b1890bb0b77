"""Tests for the judge's cached criterion analyses, marked verdicts as examples, and literal text checks."""

from bot.judge.grader import JUDGE_VERSION
from bot.replays import erasure
from bot.runs import judge_agreement, regrading
from tests.fakes.model import create_agent_reply
from tests.samples import QUESTION, SAMPLE_WORKSPACE


async def test_criterion_analysis_is_cached_and_a_run_records_the_judge_version(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    for _ in range(2):
        assert (await harness.run_eval()).run.judge_version == JUDGE_VERSION
    assert len(harness.model.get_calls("criterion")) == 1


async def test_erasure_removes_the_analysis_of_a_replays_criterion(harness):
    replay = {"conversation": "7", "history": [{"role": "customer", "text": "Hi"}]}
    await harness.run_simulation({"replay": replay, "checks": [{"reply": "Greets Ada"}]})
    await harness.run_simulation(QUESTION)
    await erasure.erase_conversation(harness.ctx, "7")
    assert await harness.execute_sql(
        "SELECT criterion_md5 = md5($1) FROM criterion_analyses", QUESTION["checks"][0]["reply"]
    ) == [(True,)]


async def test_marked_verdict_is_a_prompt_example_except_when_measuring_agreement(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.model.script_responses("agent", create_agent_reply("About a week."))
    await harness.run_eval()
    await regrading.mark_verdict(harness.ctx, harness.trials[0].id, 0, is_wrong=True)
    await harness.run_eval()
    assert (
        "a person ruled" in (prompt := harness.model.get_calls("judge")[-1]["prompt"])
        and "About a week." in prompt
    )
    await harness.run_simulation(QUESTION)
    await judge_agreement.measure_agreement(
        harness.ctx, await judge_agreement.list_marked_labels(harness.ctx), None, lambda *_: None
    )
    assert sum("a person ruled" in call["prompt"] for call in harness.model.get_calls("judge")) == 1


async def test_literal_checks_do_not_call_the_judge(harness):
    harness.model.script_responses("agent", create_agent_reply("Use the code Save10."))
    checks = [{kind: text} for kind in ("reply_contains", "reply_excludes") for text in ("SAVE10", "voucher")]
    result = await harness.run_simulation({"first_message": "Is there a voucher?", "checks": checks})
    assert [check.verdict for check in result.checks] == ["passed", "failed", "failed", "passed"]
    assert [call["role"] for call in harness.model.calls] == ["agent"]
