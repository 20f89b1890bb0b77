// Keeps the unsaved values of each `form[data-draft]` in localStorage, and restores them when the form is next shown.
// sessionStorage is per tab, so it would lose the draft when a sign-in link opens in a new tab.

import { setRowCount } from "./rows.js";

const KEY_PREFIX = "evaldesk-draft ";
const MAX_AGE_MILLISECONDS = 3 * 24 * 60 * 60 * 1000;
const SAVED_DRAFT_COOKIE = "evaldesk_saved_draft";
// A draft omits the form's tokens and the customer search fields. It does include the base revision.
const EXCLUDED_FIELDS = new Set(["csrf", "nonce", "draft", "customer_query", "audience", "selected_customer"]);
const userId = document.querySelector("meta[name=user]")?.content;

function listDrafts() {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(KEY_PREFIX))
    .map((key) => [key, JSON.parse(localStorage.getItem(key))]);
}

function deleteDrafts(predicate) {
  for (const [key, draft] of listDrafts()) if (predicate(key, draft)) localStorage.removeItem(key);
}

// The server sets SAVED_DRAFT_COOKIE only after saving the form, so a rejected or lost request keeps its draft.
function deleteSavedAndExpiredDrafts() {
  const savedId = document.cookie.match(new RegExp(`${SAVED_DRAFT_COOKIE}=(\\w+)`))?.[1];
  deleteDrafts((_, draft) => draft.id === savedId || Date.now() - draft.updatedAt > MAX_AGE_MILLISECONDS);
  if (savedId) document.cookie = `${SAVED_DRAFT_COOKIE}=; path=/; max-age=0`;
}

// Deletes the drafts of erased replays, because they can contain the customer's messages.
async function deleteErasedDrafts() {
  const getSimulationKey = (key) => key.match(/ \/simulations\/([^/]+)/)?.[1];
  const simulationKeys = listDrafts().map(([key]) => getSimulationKey(key)).filter(Boolean);
  if (!simulationKeys.length) return;
  const query = new URLSearchParams(simulationKeys.map((key) => ["key", key]));
  const response = await fetch(`/drafts/erased?${query}`, { headers: { "X-Poll": "1" }, redirect: "error" });
  const erasedKeys = await response.json();
  deleteDrafts((key) => erasedKeys.includes(getSimulationKey(key)));
}

const readEntries = (form) => [...new FormData(form)].filter(([name]) => !EXCLUDED_FIELDS.has(name));

function writeEntries(form, entries) {
  for (const fieldset of form.querySelectorAll("[data-rows]")) {
    const names = entries.map(([name]) => name).filter((name) => name.startsWith(`${fieldset.dataset.rows}-`));
    setRowCount(fieldset, new Set(names.map((name) => name.split("-")[1])).size);
  }
  for (const control of form.querySelectorAll("input[name], textarea[name], select[name]")) {
    if (EXCLUDED_FIELDS.has(control.name)) continue;
    const values = entries.filter(([name]) => name === control.name).map(([, value]) => value);
    if (control.matches("[type=checkbox], [type=radio]")) control.checked = values.includes(control.value);
    else if (values.length) control.value = values[0];
  }
}

function showNotice(form, text) {
  const notice = Object.assign(document.createElement("div"), { className: "notice row", role: "status" });
  notice.append(Object.assign(document.createElement("span"), { className: "grow", textContent: text }));
  form.prepend(notice);
  return notice;
}

// Restores the draft of `form`, if there is one, and stores a new draft on each input.
function trackForm(form) {
  const key = `${KEY_PREFIX}${userId} ${form.dataset.draft}`;
  const isUnsaved = "unsaved" in form.dataset;
  const savedEntries = isUnsaved ? null : JSON.stringify(readEntries(form));
  const draft = JSON.parse(localStorage.getItem(key));
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "draft", value: id }));

  let failureNotice;
  function storeDraft() {
    const entries = readEntries(form);
    try {
      if (JSON.stringify(entries) === savedEntries) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify({ id, updatedAt: Date.now(), entries }));
    } catch {
      failureNotice ??= showNotice(form, form.dataset.storageErrorText);
    }
  }
  form.addEventListener("input", storeDraft);
  form.addEventListener("submit", storeDraft);

  if (isUnsaved) {
    // Turn the POST history entry into a GET, so that Back and Reload restore the draft without resubmitting.
    if (form.dataset.draft === location.pathname + location.search) history.replaceState(null, "", location.href);
  } else if (draft) {
    writeEntries(form, draft.entries);
    form.closest("details")?.setAttribute("open", "");
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.textContent = form.dataset.discardText;
    button.addEventListener("click", () => {
      localStorage.removeItem(key);
      location.reload();
    });
    showNotice(form, form.dataset.restoredText).append(button);
  }
  if (isUnsaved || draft) form.dispatchEvent(new Event("input", { bubbles: true }));
}

deleteSavedAndExpiredDrafts();
if (userId) {
  for (const form of document.querySelectorAll("form[data-draft]")) trackForm(form);
  deleteErasedDrafts().catch(() => {}); // retried on the next page load
}

document.addEventListener("submit", ({ target }) => {
  if (target.matches("[action='/sign-out']")) deleteDrafts(() => true);
});
