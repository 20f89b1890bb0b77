"""Tests of the spreadsheet import preview in a real browser."""

import pytest
from playwright.async_api import expect

from tests.browser.support import (
    expect_message,
    list_accessibility_violations,
)
from tests.harness.app import MEMBER

pytestmark = pytest.mark.asyncio(loop_scope="session")

QUESTIONS_CSV = "Query;Category;Expected answer\nWhere is my <b>parcel</b>?;Delivery;In transit\nWhy two charges?;Billing;\n"


async def test_mapping_a_column_refreshes_the_preview_and_a_double_click_imports_once(harness, sign_in):
    page = await sign_in(MEMBER, "/files")
    upload = {"name": "Questions.csv", "mimeType": "text/csv", "buffer": QUESTIONS_CSV.encode()}
    await page.get_by_label("File", exact=True).set_input_files(upload)
    await page.get_by_role("button", name="Import", exact=True).click()
    await expect(page.get_by_role("cell", name="Where is my <b>parcel</b>?")).to_be_visible()
    assert await list_accessibility_violations(page) == []

    await page.get_by_label("Category").select_option("eval")
    await expect_message(page, "Add {document}", document="Eval “Billing”")
    await page.get_by_role("button", name="Import", exact=True).dblclick()
    await page.wait_for_url("**/changes/*")
    assert await harness.execute_sql("SELECT status, size FROM changes") == [("pending", 4)]
