"""Tests for the console's language menu."""

from bs4 import BeautifulSoup

from tests.harness.messages import has_message
from tests.samples import SAMPLE_WORKSPACE


async def test_the_chosen_language_applies_to_pages_flashes_errors_and_operator(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE, publish=False)
    admin = await sign_in()

    page = BeautifulSoup(await admin.post("/language", language="fr", next="/changes/1"), "html.parser")
    assert page.html["lang"] == "fr"
    assert has_message(page.h1.text, "Change {change_id}", "fr", change_id=1)
    assert page.select_one(".sidebar nav [aria-current]")["href"] == "/changes"
    assert [button.text for button in page.select(".language-menu button")] == [
        "English",
        "Deutsch",
        "Français",
    ]
    assert has_message(await admin.post("/changes/1/publish"), "Published to main.", "fr")

    await admin.post("/language", language="de", next="/")
    assert has_message(await admin.get("/missing"), "There is no such page", "de")
    panel = BeautifulSoup(await admin.post("/operator", press="sync|"), "html.parser")
    assert panel.select_one(".message.operator")["lang"] == "de"


async def test_the_menu_needs_no_session_and_rejects_unknown_languages_and_foreign_paths(harness):
    async def post_language(language, next_path):
        fields = {"language": language, "next": next_path}
        return await harness.http.post(f"{harness.url}/language", data=fields, allow_redirects=False)

    response = await post_language("fr", "/sign-in?token=a")
    assert response.headers["Location"] == "/sign-in?token=a"
    assert response.cookies["evaldesk_language"].value == "fr"
    assert (await post_language("fr", "//example.com")).headers["Location"] == "/"
    assert (await post_language("xx", "/")).status == 400
