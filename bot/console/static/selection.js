// Synchronizes the "Select all" checkbox, the count and the buttons of a selectable list with its checkboxes.
{
  // The selection is stored as document keys, because live.js replaces the checkboxes while a run is in progress.
  const selectedKeys = new Set();
  const listCheckboxes = () => [...document.querySelectorAll("[data-selection] [data-key]")];

  const renderSelection = () => {
    const form = document.querySelector("[data-selection]");
    if (!form) return;
    const checkboxes = listCheckboxes();
    for (const checkbox of checkboxes) checkbox.checked = selectedKeys.has(checkbox.dataset.key);
    const selectedCount = checkboxes.filter((checkbox) => checkbox.checked).length;
    const selectAll = form.querySelector("[data-select-all]");
    selectAll.checked = selectedCount === checkboxes.length;
    selectAll.indeterminate = selectedCount > 0 && !selectAll.checked;
    for (const button of form.querySelectorAll("button")) button.disabled = selectedCount === 0;
    const counter = form.querySelector("[data-selection-count]");
    const text = selectedCount ? counter.dataset.selectionCount.replace("{count}", selectedCount) : "";
    if (counter.textContent !== text) counter.textContent = text;
  };

  const readSelection = () => {
    selectedKeys.clear();
    for (const checkbox of listCheckboxes()) if (checkbox.checked) selectedKeys.add(checkbox.dataset.key);
    renderSelection();
  };

  document.addEventListener("change", ({ target }) => {
    if (!target.closest("[data-selection]")) return;
    if (target.matches("[data-select-all]")) for (const checkbox of listCheckboxes()) checkbox.checked = target.checked;
    readSelection();
  });
  // After Back, the browser restores the checkboxes before it fires `pageshow`.
  addEventListener("pageshow", readSelection);
  if (document.querySelector("[data-selection]")) {
    new MutationObserver(renderSelection).observe(document.body, { childList: true, subtree: true });
  }
}
