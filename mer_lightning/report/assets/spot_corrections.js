/**
 * The events, as the server of `mer check` has stored them. Nothing is shown as changed before it is on disk.
 *
 * An edit takes one correction out of the table, and puts one in. A static page has only the model's events.
 */
function makeCorrections(changed) {
  const PATIENCE = 10000;  // milliseconds
  let stored = { events: DATA.events.map((event, model) => ({ ...event, model, checked: false, deleted: false })), subject: DATA.subject };
  let events = ordered(), failure = "", past = [], future = [], turn = Promise.resolve(), failures = 0;

  function ordered() {
    return stored.events.map((event, index) => ({ ...event, number: index + 1, model: DATA.events[event.model] }))
      .sort((a, b) => a.onset - b.onset || a.number - b.number);
  }

  /** Sends an edit, or only asks what is stored. It throws if the edit is not saved. */
  async function send(edit) {
    const request = { signal: AbortSignal.timeout(PATIENCE), ...(edit && { method: "POST", body: JSON.stringify(edit) }) };
    const gone = { error: "mer check does not answer, or this video was spotted again. Start mer check if it has ended, and open the address that it prints." };
    const reply = await fetch("state", request).then((response) => response.json()).catch(() => gone);
    if (reply.events) stored = reply;
    events = ordered();
    if (edit || reply.error) failure = reply.error ? `${edit ? "Your last edit is not saved. " : ""}${reply.error}` : "";
    changed();
    if (reply.error) throw new Error(failure);
  }

  /** Runs the user's acts in order. Those that were waiting behind a failed edit are dropped. */
  function inTurn(act) {
    const before = failures;
    turn = turn.then(() => before === failures && act()).catch(() => failures++);
  }

  function holding({ onset, offset, spotted }) {
    const has = (event, span) => String([event?.onset, event?.offset]) === String(span);
    return events.find((event) => (spotted ? has(event.model, spotted) : has(event.correction, [onset, offset])));
  }

  /** Returns the event that the edit has touched. */
  async function commit(removed, added) {
    await send({ removed, added });
    past.push({ removed, added });
    future = [];
    changed();
    return holding(added ?? removed);
  }

  /** Changes an event, or adds one if it has no number yet. */
  function correct(event, changes) {
    const { onset, apex, offset, label, deleted, model, correction } = { ...event, ...changes };
    if (deleted && !model) return commit(correction, null);
    const next = { onset, apex, offset, label, deleted, spotted: model ? [model.onset, model.offset] : null };
    const isSame = event.checked && !deleted && Object.keys(changes).every((name) => changes[name] === event[name]);
    return isSame ? event : commit(correction, next);
  }

  async function travel(from, to) {
    if (!from.length) return;
    const { removed, added } = from.at(-1);
    await send({ removed: added, added: removed });
    from.pop();
    to.push({ removed: added, added: removed });
    changed();
    return holding(removed ?? added);
  }

  return {
    correct, send, inTurn,
    reset: (event) => commit(event.correction, null),
    events: () => events,
    stored: () => stored,
    failure: () => failure,
    undo: () => travel(past, future),
    redo: () => travel(future, past),
    canUndo: () => past.length > 0,
    canRedo: () => future.length > 0,
  };
}

/** The event with one mark at another frame. The others give way, so that onset < apex ≤ offset. */
function withMark({ onset, apex, offset }, mark, position) {
  if (mark === "onset") {
    onset = inVideo(Math.min(position, LAST - 1));
    apex = inVideo(Math.max(apex, onset + 1));
  } else {
    position = inVideo(Math.max(1, position));
    apex = mark === "apex" ? position : Math.min(apex, position);
    onset = inVideo(Math.min(onset, apex - 1));
  }
  return { onset, apex, offset: mark === "offset" ? position : Math.max(offset, apex) };
}
