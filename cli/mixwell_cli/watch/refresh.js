// Fetches the page again every second and swaps its content in. The server does all the drawing.
const PAUSE_MS = 1000, PATIENCE_MS = 10000;

async function refresh() {
  const link = document.getElementById("link");
  // Leave alone a page that nobody sees, and text that is being selected.
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const reply = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
      if (!reply.ok) throw new Error(reply.statusText);
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      document.querySelector("main").replaceWith(page.querySelector("main"));
      link.textContent = `updated ${new Date().toLocaleTimeString()}`;
      document.body.classList.remove("stale");
    } catch (error) {
      link.textContent = `The server does not answer (${error.message}). These figures are old.`;
      document.body.classList.add("stale");
    }
  }
  setTimeout(refresh, PAUSE_MS);
}

refresh();
