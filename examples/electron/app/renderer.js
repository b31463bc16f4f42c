// The page: keeps a draft, and exports it.
const note = document.querySelector("textarea");

function onInput() {
  localStorage.setItem("draft", note.value);
}

async function onExport() {
  const file = await window.jotter.exportNote(note.value);
  document.querySelector("output").textContent = `Exported to ${file}`;
}

note.value = localStorage.getItem("draft") ?? "";
note.addEventListener("input", onInput);
document.querySelector("button").addEventListener("click", onExport);
