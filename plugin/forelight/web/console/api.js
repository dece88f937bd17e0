// The token travels in a header, never in a cookie or an address, so no other site can make use of it.

const TIMEOUT_MS = 8000;

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value.replace(/[^!-~]/g, "")),
  clear: () => sessionStorage.removeItem("token"),
};

export const read = (route, query = {}) => call(`${route}?${new URLSearchParams(query)}`, {});
export const send = (route, body = {}) => call(route, { method: "POST", body: JSON.stringify(body) });

async function call(path, options) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  const response = await fetch(`api/v1/${path}`, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}
