// Typing a replacement text checks its radio button. The server ignores the text if another choice is checked.
// The listener runs in the capture phase, so that the form's draft includes the selection.
function selectReplacement({ target }) {
  if (target.matches("[data-resolution] textarea")) target.closest("fieldset").querySelector("[value=text]").checked = true;
}
document.addEventListener("input", selectReplacement, { capture: true });
