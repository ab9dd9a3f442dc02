// Reading and saving a draft's exact JSON.

import { send } from "./console.js";
import { read, write } from "./exact_json.js";

/** A GET's exact JSON and its ETag. Both are undefined where there is no such thing. */
export async function load(address) {
  try {
    const response = await send(`GET ${address}`);
    return { value: read(await response.text()), tag: response.headers.get("ETag") };
  } catch (error) {
    if (error.problem?.status === 404) return {};
    throw error;
  }
}

export const saveTests = (agent, tests, tag) => send(`PUT ${agent}/tests`, write(tests), { "If-Match": tag });
