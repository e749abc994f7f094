// What every page needs once: links that need no reload, Copy link, and a warning when refreshes stop.
import { enterOnLeaving, navigate, openDialog, scrollToTop } from "./streamlit.js";

const SILENT_MS = 20_000;

function ownLink(event) {
  const plainClick = event.button === 0 && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  return plainClick ? event.target.closest?.(':is(.bb, .bb-chart) a[href^="/"]:not([href^="/api/"])') : null;
}

function follow(link) {
  if (link.matches(".bb-copy") && navigator.clipboard) {
    navigator.clipboard.writeText(link.href).then(() => {
      document.body.classList.add("bb-copied");
      setTimeout(() => document.body.classList.remove("bb-copied"), 2000);
    }, () => navigate(link.href));
    return;
  }
  if (link.pathname !== location.pathname) scrollToTop();
  navigate(link.href);
}

document.addEventListener("click", (event) => {
  const link = ownLink(event);
  if (!link) return;
  event.preventDefault();
  follow(link);
});

// A refresh between press and release replaces the link, and the browser then reports no click on it.
let pressed = null;
document.addEventListener("pointerdown", (event) => (pressed = ownLink(event)));
document.addEventListener("pointerup", (event) => {
  const link = ownLink(event);
  if (link && pressed && !pressed.isConnected && link.pathname === pressed.pathname) follow(pressed);
});

// A dialog opens with the cursor in its first field, so a reason can be typed at once.
const greeted = new WeakSet();
new MutationObserver(() => {
  const { dialog, field } = openDialog();
  if (!field || greeted.has(dialog)) return;
  greeted.add(dialog);
  if (!matchMedia("(pointer: coarse)").matches) field.focus({ preventScroll: true });
}).observe(document.body, { childList: true, subtree: true });

enterOnLeaving("window-");
enterOnLeaving("upload-service");

// A server that has gone cannot say so itself.
let stamp, stampedAt;
setInterval(() => {
  const shown = document.querySelector(".bb-fresh")?.dataset.stamp;
  if (shown !== stamp || document.hidden) [stamp, stampedAt] = [shown, performance.now()];
  document.body.classList.toggle("bb-silent", Boolean(stamp) && performance.now() - stampedAt > SILENT_MS);
}, 1000);

// Runs again when the theme changes. Dialogs stand outside the element that Streamlit gives a colour scheme.
export default function ({ parentElement }) {
  document.body.style.colorScheme = getComputedStyle(parentElement).colorScheme;
}
