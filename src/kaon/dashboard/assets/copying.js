// A button that copies the command beside it.

import { h } from "./dom.js";

const THANKS_MS = 2000;

export function copyButton() {
  const button = h("button", { type: "button", "data-own": true, "aria-live": "polite" }, "Copy");
  button.addEventListener("click", () => {
    // Unlike navigator.clipboard, this also works on plain http.
    getSelection().selectAllChildren(button.parentElement.querySelector("code"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), THANKS_MS);
  });
  return button;
}
