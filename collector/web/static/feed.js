// The stream from the server, which sends a frame only when we have drawn the last. It reconnects by itself.

import { address, view } from "./view.js";

const SILENCE_MS = 10_000;

export function openFeed({ onFrame, onState }) {
  let socket;
  let serial = 0;
  let failures = 0;
  let askedAt = null;

  function ask() {
    if (socket.readyState !== WebSocket.OPEN) return;
    const { run, tab, core, kind, search, desc, stamps } = view;
    const query = { run, tab, core, kind, search, stamps, desc: desc === "" ? null : Number(desc) };
    socket.send(JSON.stringify({ serial: ++serial, query }));
    askedAt ??= Date.now();
  }

  function connect() {
    const url = new URL("api/feed", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const opened = (socket = new WebSocket(url));
    opened.onopen = ask;
    opened.onclose = lost;
    opened.onmessage = ({ data }) => {
      [failures, askedAt] = [0, null];
      const frame = JSON.parse(data);
      requestAnimationFrame(() => opened.readyState === WebSocket.OPEN && opened.send(""));
      onState("open");
      if (frame.serial === serial) onFrame(frame);
    };
  }

  async function lost() {
    socket.onclose = socket.onmessage = askedAt = null;
    socket.close();
    setTimeout(connect, Math.min(250 * 2 ** failures++, 3000));
    if (failures === 1) onState("lost");
    // A socket does not say why it was refused.
    const answer = await fetch("./", { method: "HEAD" }).catch(() => null);
    if (socket.readyState !== WebSocket.OPEN) onState(answer?.status === 401 ? "refused" : "lost");
  }

  setInterval(() => {
    if (document.hidden) askedAt = null;
    else if (askedAt && Date.now() - askedAt > SILENCE_MS) lost();
  }, 1000);
  connect();
  return ask;
}

/** Asks a route about the present view. Throws the server's own words if it refuses. */
export async function get(path, extra) {
  const response = await fetch(address(extra, path));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
