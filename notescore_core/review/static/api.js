// Talks to the server. Addresses are relative, so a proxy may put the page under any path.

const STOPPED = "The review server does not answer, so that was not saved. Earlier decisions are kept: try again once it runs.";

// A failure has the response's `status`, if there was one.
export async function call(path, body) {
  // The token travels after the # of the address, which browsers keep out of requests and referrers.
  const headers = { "X-Token": location.hash.slice(1) };
  if (body) headers["Content-Type"] = "application/json";
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  let response, answer;
  try {
    response = await fetch(`api/${path}`, request);
    answer = await response.json(); // a proxy with no server behind it sends a page of its own
  } catch {
    throw new Error(STOPPED);
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}
