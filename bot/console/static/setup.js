// Shows a progress bar while the connection tests run.
const probeForm = document.querySelector("[data-probes]");
const probeProgress = probeForm.querySelector("progress");
probeForm.addEventListener("submit", () => (probeProgress.hidden = false));
addEventListener("pageshow", () => (probeProgress.hidden = true));
