// Reads from the manager over and over, and knows whether what it has read is current.

const REFRESH_MS = 2000;
const PULSE_TIMEOUT_MS = 4000;
const TIMEOUT_MS = 120000;
const LONGEST_REST_MS = 15000;

const sleep = ms => new Promise(resolve => { setTimeout(resolve, ms); });

export class Feed {
  // `pulse` reads something small. While that fails nothing else is asked for, since a manager that hangs would
  // soon have all of the browser's connections.
  constructor(pulse, changed) {
    this.changed = changed;
    this.sources = [];
    this.era = new AbortController();
    this.pulse = {fault: null};
    this.takePulse(pulse);
  }

  // Gives null for what the user may not read, or the manager does not have, if `optional`.
  static async read(path, signal, optional = false) {
    const response = await fetch(`api/${path}`, {signal});
    const text = await response.text();
    if (!response.ok && !(optional && [403, 404].includes(response.status))) {
      throw Object.assign(new Error(text), {status: response.status});
    }
    return response.ok ? JSON.parse(text) : null;
  }

  // What is out of date and why, or null.
  get fault() {
    return [this.pulse, ...this.sources].find(source => source.fault)?.fault ?? null;
  }

  // When the oldest of the data was read; undefined until all of it has been.
  get asOf() {
    const times = [this.pulse, ...this.sources.filter(source => !source.restMs)].map(source => source.readAt);
    return times.includes(undefined) ? undefined : new Date(Math.min(...times));
  }

  // Returns a function that has it read again at once. Without `restMs`, a slow answer makes for a longer rest.
  follow(load, restMs) {
    const source = {load, restMs, fault: null};
    this.sources.push(source);
    this.run(source);
    return () => this.run(source);
  }

  async attempt(source, load, signal) {
    const began = Date.now();
    try {
      await load(signal);
      Object.assign(source, {fault: null, readAt: began});
    } catch (error) {
      const silent = {TimeoutError: 'the manager does not answer', TypeError: 'kubectl davit ui has stopped'};
      source.fault = error.name === 'AbortError' ? source.fault : silent[error.name] ?? error.message;
    }
    this.changed();
  }

  async run(source) {
    source.call?.abort();
    const call = source.call = new AbortController();
    while (!call.signal.aborted) {
      const began = performance.now();
      if (!document.hidden && !this.pulse.fault) {
        await this.attempt(source, source.load,
          AbortSignal.any([call.signal, this.era.signal, AbortSignal.timeout(TIMEOUT_MS)]));
      }
      const restMs = source.restMs ?? Math.min(LONGEST_REST_MS, 5 * (performance.now() - began));
      await sleep(source.fault ? REFRESH_MS : Math.max(REFRESH_MS, restMs));
    }
  }

  async takePulse(load) {
    for (let rested = false; ; await sleep(REFRESH_MS / 2)) {
      const failed = this.pulse.fault;
      if (document.hidden) {
        rested = true;
        continue;
      }
      await this.attempt(this.pulse, load, AbortSignal.timeout(PULSE_TIMEOUT_MS));
      if (this.pulse.fault) {
        this.era.abort();
        this.era = new AbortController();
        this.sources.forEach(source => { source.fault = this.pulse.fault; });
      } else if (failed || rested) {
        this.sources.forEach(source => this.run(source));
      }
      rested = false;
    }
  }
}
