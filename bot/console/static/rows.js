// Adds and removes the rows of a `[data-rows]` fieldset. A control is named `<list>-<row index>[-<field>]`.

const listRows = (fieldset) => [...fieldset.querySelectorAll(".form-row, [data-row]")];

function clearRow(row) {
  for (const message of row.querySelectorAll(".field-error")) message.remove();
  for (const control of row.querySelectorAll("[name]")) {
    if (control.matches("select")) control.selectedIndex = 0;
    else control.value = "";
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

function renumberRows(fieldset) {
  for (const [index, row] of listRows(fieldset).entries()) {
    for (const control of row.querySelectorAll("[name]")) {
      control.id = control.name = control.name.replace(/-\d+(?=-|$)/, `-${index}`);
      if (control.ariaLabel) control.ariaLabel = control.ariaLabel.replace(/\d+/, index + 1);
    }
  }
}

function appendRow(fieldset) {
  const lastRow = listRows(fieldset).at(-1);
  const row = lastRow.cloneNode(true);
  clearRow(row);
  lastRow.after(row);
  renumberRows(fieldset);
  return row;
}

export function setRowCount(fieldset, rowCount) {
  while (listRows(fieldset).length < rowCount) appendRow(fieldset);
  for (const row of listRows(fieldset).slice(Math.max(rowCount, 1))) row.remove();
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-add], [data-remove]")) return;
  const fieldset = target.closest("[data-rows]");
  if (target.matches("[data-add]")) {
    appendRow(fieldset).querySelector("input, textarea").focus();
  } else if (listRows(fieldset).length > 1) {
    fieldset.querySelector("[data-add]").focus();
    target.closest(".form-row").remove();
    renumberRows(fieldset);
  } else {
    clearRow(target.closest(".form-row"));
  }
  fieldset.dispatchEvent(new Event("input", { bubbles: true }));
});
