"""Parses and submits the console's HTML forms as a browser would."""

from bs4 import BeautifulSoup


def parse_form(page, selector="form[data-draft]:has([name=revision])"):
    """Return the form's fields as {name: value}, with a list for a group of checkboxes."""
    document = BeautifulSoup(page.replace("\r\n", "\n").replace("\r", "\n"), "html.parser")
    fields = {}
    for control in document.select_one(selector).select(":is(input, select, textarea)[name]:not([disabled])"):
        name = control["name"]
        if control.name == "select":
            fields[name] = (control.select_one("option[selected]") or control.option)["value"]
        elif control.name == "textarea":
            fields[name] = control.text.removeprefix("\n")
        elif control.get("type") not in ("checkbox", "radio"):
            fields[name] = control.get("value", "").replace("\n", "")
        elif control.has_attr("checked"):
            fields.setdefault(name, []).append(control["value"])
    return fields


def parse_errors(page):
    """Return the validation messages on `page`, keyed by the id of the control that each describes."""
    messages = BeautifulSoup(page, "html.parser").select(".field-error")
    return {message["id"].removesuffix("-error"): message.text for message in messages}


async def submit_form(client, path, edits=None, fields=None):
    """Submit the form at `path` with `edits` applied, and return the HTML of the next page.

    Pass `fields` to submit values that were parsed earlier, without loading the form again.
    """
    fields = (fields or parse_form(await client.get(path))) | (edits or {})
    form_data = [
        (name, item.replace("\n", "\r\n"))
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    return await (await client.http.post(path, data=form_data)).text()
