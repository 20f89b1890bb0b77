// Rejects an oversized file before it is uploaded, and refreshes the import preview when an option changes.

let abortController;

async function refreshPreview(form) {
  abortController?.abort();
  abortController = new AbortController();
  try {
    const options = { method: "POST", body: new FormData(form), signal: abortController.signal };
    const html = await (await fetch(form.action, options)).text();
    const newDocument = new DOMParser().parseFromString(html, "text/html");
    if (!newDocument.getElementById("import-mapping")) return;
    const focusedId = document.activeElement.id;
    const scrollOffsets = [...form.querySelectorAll(".import-table")].map((table) => table.scrollLeft);
    for (const id of ["import-mapping", "import-outcome"]) {
      document.getElementById(id).replaceChildren(...newDocument.getElementById(id).childNodes);
    }
    form.querySelectorAll(".import-table").forEach((table, index) => (table.scrollLeft = scrollOffsets[index]));
    document.getElementById(focusedId)?.focus({ preventScroll: true });
  } catch {
    // A newer request replaced this one, or the server is unreachable. "Update preview" reports the latter.
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-import-preview]")) refreshPreview(target.form);
  if (!target.matches("[data-max-bytes]")) return;
  const maxBytes = Number(target.dataset.maxBytes);
  const isTooLarge = target.files[0]?.size > maxBytes;
  target.setCustomValidity(isTooLarge ? target.dataset.sizeErrorText : "");
  if (isTooLarge) target.reportValidity();
});
