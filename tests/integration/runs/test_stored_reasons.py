"""A trial's reason keeps its message id in the database, and is English text everywhere else."""

from bot.i18n.translator import Translator
from storage.domain.results import TRANSCRIPT_REMOVED_REASON, Result
from storage.domain.setup_hints import SETUP_PAGE_NOTICE, expand_setup_hints, has_setup_hint
from tests.fakes.provider_rules import ProviderError
from tests.harness.messages import has_message
from tests.samples import SAMPLE_WORKSPACE

FRENCH = Translator("fr")


async def test_a_stored_failure_reason_reads_in_french(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.model.script_responses("agent", ProviderError(401))
    await harness.run_eval()
    (result,) = [trial.result for trial in harness.trials if trial.result.verdict == "error"]

    french_reason = FRENCH.localize(result.reason)
    assert has_message(
        french_reason, "{model} rejected the API key (HTTP {status}). {hint}.", "fr", status=401
    )
    assert "OPENAI_API_KEY" not in french_reason
    assert has_setup_hint(result.reason) and FRENCH.localize(SETUP_PAGE_NOTICE) in french_reason
    assert "Vérifiez OPENAI_API_KEY" in FRENCH.localize(expand_setup_hints(result.reason))
    assert result.model_dump(mode="json")["reason"].endswith(
        "rejected the API key (HTTP 401). [Set-up: Check OPENAI_API_KEY]."
    )


def test_a_plain_text_reason_is_literal_unless_it_is_the_removal_notice():
    def localize_reason(reason):
        return FRENCH.localize(Result(verdict="error", ending="stopped", reason=reason).reason)

    assert localize_reason("It says {amount}.") == "It says {amount}."
    assert (
        localize_reason(str(TRANSCRIPT_REMOVED_REASON))
        == FRENCH.localize(TRANSCRIPT_REMOVED_REASON)
        != TRANSCRIPT_REMOVED_REASON
    )
