// Polls the page and replaces `#live` while it has `data-live`, preserving focus, input values and open details.

const POLL_INTERVAL_MILLISECONDS = 700;
const INTERACTIVE_SELECTOR = "a[href], button, summary, select, textarea, input:not([type=hidden])";

// Returns the interactive elements of `region` by a key that is stable across refreshes: their identifying
// attributes, plus an index that distinguishes elements with the same attributes.
function indexElements(region) {
  const elements = new Map();
  for (const element of region.querySelectorAll(INTERACTIVE_SELECTOR)) {
    const isChoice = element.matches("button, [type=checkbox], [type=radio]");
    const identity = [
      element.tagName,
      element.getAttribute("href"),
      element.form?.getAttribute("action"),
      element.name,
      isChoice ? element.value : "",
    ].join(" ");
    let index = 0;
    while (elements.has(`${identity} ${index}`)) index += 1;
    elements.set(`${identity} ${index}`, element);
  }
  return elements;
}

function copyState(source, target) {
  if (source.matches("summary")) target.parentElement.open = source.parentElement.open;
  else if (source.matches("[type=checkbox], [type=radio]")) target.checked = source.checked;
  else if (source.matches("select, textarea, input:not([type=file])")) target.value = source.value;
}

function replaceRegion(region, newRegion) {
  const focusedElement = document.activeElement;
  const oldElements = indexElements(region);
  region.replaceWith(newRegion);
  let newFocusedElement;
  for (const [identity, element] of indexElements(newRegion)) {
    const oldElement = oldElements.get(identity);
    if (oldElement) copyState(oldElement, element);
    if (oldElement === focusedElement) newFocusedElement = element;
  }
  if (!region.contains(focusedElement)) return;
  newRegion.tabIndex = -1;
  (newFocusedElement ?? newRegion).focus({ preventScroll: true });
  if (focusedElement.selectionStart != null) {
    newFocusedElement?.setSelectionRange(focusedElement.selectionStart, focusedElement.selectionEnd);
  }
}

// Replacing the region would cancel a click in progress, or close a select's list.
const isInUse = (region) => region.matches(":active") || region.querySelector(":is(select:open)");

async function pollLiveRegion() {
  const region = document.querySelector("#live[data-live]");
  if (!region) return;
  try {
    const response = await fetch(location.href, { headers: { "X-Poll": "1" } });
    if (response.redirected) return location.reload();
    const newRegion = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("#live");
    if (newRegion && !isInUse(region)) replaceRegion(region, newRegion);
  } catch {
    // The server may be restarting, so ignore the error and poll again.
  }
  setTimeout(pollLiveRegion, POLL_INTERVAL_MILLISECONDS);
}
setTimeout(pollLiveRegion, 200);
