// The token travels in a header, never in a cookie or an address, so no other site can make use of it.

// A large network's outlook and a report take many seconds to make.
const TIMEOUT_MS = { outlook: 120_000, incident_report: 60_000, other: 8000 };

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value.replace(/[^!-~]/g, "")),
  clear: () => sessionStorage.removeItem("token"),
};

export const read = (route, query = {}) => call(route, `?${new URLSearchParams(query)}`, {});
export const send = (route, body = {}) => call(route, "", { method: "POST", body: JSON.stringify(body) });

async function call(route, query, options) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(TIMEOUT_MS[route] ?? TIMEOUT_MS.other);
  const response = await fetch(`api/v1/${route}${query}`, { ...options, headers, signal });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}
