// The stream from the server, which sends a frame only when we have drawn the last. It reconnects by itself.

import { view } from "./view.js";

// The server says something every 1.5 s. A stalled tunnel closes nothing, so only silence tells of it.
const [STALLED_MS, LOST_MS] = [5000, 15_000];

export function openFeed({ onFrame, onState }) {
  let socket, heardAt;
  let [serial, failures, jobs] = [0, 0, {}];

  /** `listing` says which jobs to list, and holds until it is given again. */
  function ask(listing = jobs) {
    jobs = listing;
    serial++;
    if (socket.readyState !== WebSocket.OPEN) return;
    const { run, job, tab, core, kind, search, record, stamps } = view;
    const numbers = ["desc", "launch"].map((key) => [key, view[key] === "" ? null : Number(view[key])]);
    const query = { run, job, tab, core, kind, search, record, stamps, ...Object.fromEntries(numbers), ...jobs };
    socket.send(JSON.stringify({ serial, query, version: 2 }));
  }

  function connect() {
    const url = new URL("api/feed", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const opened = (socket = new WebSocket(url));
    heardAt = performance.now();
    opened.onopen = () => ask();
    opened.onclose = lost;
    opened.onmessage = ({ data }) => {
      [failures, heardAt] = [0, performance.now()];
      const { serial: answered, ...frame } = JSON.parse(data);
      onState("open");
      if (!Object.keys(frame).length) return;
      requestAnimationFrame(() => opened.readyState === WebSocket.OPEN && opened.send(""));
      if (answered === serial) onFrame(frame);
    };
  }

  async function lost() {
    socket.onclose = socket.onmessage = heardAt = null;
    socket.close();
    setTimeout(connect, Math.min(250 * 2 ** failures++, 3000));
    if (failures === 1) onState("lost");
    // A socket does not say why it was refused.
    const answer = await fetch("./", { method: "HEAD", signal: AbortSignal.timeout(STALLED_MS) }).catch(() => null);
    if (failures) onState(answer?.status === 401 ? "refused" : "lost");
  }

  setInterval(() => {
    const silence = heardAt ? performance.now() - heardAt : 0;
    if (silence > LOST_MS) lost();
    else if (silence > STALLED_MS && !failures) onState("lost");
  }, 500);
  connect();
  return ask;
}
