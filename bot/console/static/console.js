// Progressive enhancements for menus, confirmations and the simulation editor. Every page works without them.

// Updates the notice about the default check, and disables the Run button until the form is saved.
function markFormEdited(form) {
  const hasCheck = [...form.querySelectorAll(".cell-text")].some((field) => field.value.trim());
  const notice = form.querySelector("[data-default-check]");
  if (notice) notice.hidden = hasCheck || form.elements.handoff.value !== "";
  const runButton = document.querySelector("[data-needs-saved] button");
  if (runButton) Object.assign(runButton, { disabled: true, textContent: document.body.dataset.saveFirstLabel });
}

// Copies a picked search result into the customer fields, and unchecks it when the user types another customer.
// The listener runs in the capture phase, so that the form's draft includes these values.
function syncCustomerFields({ target }) {
  const fields = target.form?.elements;
  if (target.name === "selected_customer") {
    fields.customer.value = fields.customer_name.value = target.dataset.name;
    fields.customer_handle.value = target.value;
  } else if (target.name === "customer") {
    for (const radio of target.form.querySelectorAll("[name=selected_customer]")) radio.checked = false;
  }
}
document.addEventListener("input", syncCustomerFields, true);

document.addEventListener("input", (event) => {
  const form = event.target.closest("[data-editor]");
  if (form) markFormEdited(form);
});

document.addEventListener("click", (event) => {
  const target = event.target;
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
  if (target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = false;
  if (event.key === "Enter" && event.target.name === "customer_query") {
    event.preventDefault();
    event.target.form.querySelector("[value=search]").click();
  }
});

document.addEventListener("submit", (event) => {
  const confirmMessage = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (confirmMessage && !confirm(confirmMessage)) event.preventDefault();
});

for (const field of document.querySelectorAll("[name=zone]")) field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
document.querySelector("[aria-invalid]")?.focus();
