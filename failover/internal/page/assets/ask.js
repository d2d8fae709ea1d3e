// The controller's routes.

const patienceMs = 20_000;

// ask fails with the controller's own words if it refuses, and with none if it does not answer.
export async function ask(route, parameters = {}) {
  let response, body;
  try {
    response = await fetch(`internal/v1/page/${route}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(patienceMs) });
    body = await response.json();
  } catch {
    throw new Error("");
  }
  if (!response.ok) throw new Error(body.error);
  return body;
}

// poll repeats work, one run at a time. It rests while the tab is hidden, so a forgotten page costs nothing.
export async function poll(pauseMs, work) {
  for (;;) {
    await work().catch(reportError);
    await new Promise((resume) => setTimeout(resume, pauseMs));
    if (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}
