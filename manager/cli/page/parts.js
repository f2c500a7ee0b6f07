// Builds the pieces of the page from the read API's views. Text only ever becomes text nodes, never markup.

const SUFFIXES = {n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18,
                  Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60};

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(child => child !== undefined && child !== null && child !== false));
  return node;
}

function quantity(text = 0) {
  const [, number, suffix] = /^(.*?)([a-zA-Z]*)$/.exec(String(text));
  return Number(number) * (SUFFIXES[suffix] ?? 1);
}

const isGpu = name => /\/gpu$|^gpu\.intel\.com\/(i915|xe)$|^deviceclass\.resource\.kubernetes\.io\/gpu\./.test(name);

// The resource "gpu" adds up the GPUs of all vendors.
function amount(resources = {}, resource) {
  return Object.entries(resources).filter(([name]) => resource === 'gpu' ? isGpu(name) : name === resource)
    .reduce((sum, [, value]) => sum + quantity(value), 0);
}

function shown(resource, value) {
  const unit = /memory|storage/.test(resource) && ['Ti', 'Gi', 'Mi'].find(each => value >= SUFFIXES[each]);
  return Math.round(value / (SUFFIXES[unit] ?? 1) * 10) / 10 + (unit || '');
}

function age(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([each]) => seconds >= 2 * each) ?? [1, 's'];
  return Math.max(0, Math.floor(seconds / size)) + unit;
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
const stateOf = (state, extra = '') => element('span', `state ${state}`, state + extra);
const title = (name, state) => element('div', 'title', element('strong', '', name), state && stateOf(state));
const paragraph = (className, text) => text ? element('p', className, text) : null;
export const jobTitle = job => `${job.job.kind.toLowerCase()}/${job.job.name}`;
export const jobKey = job => `${job.metadata.namespace}/${job.metadata.name}`;

function gauge(label, resource, used, total) {
  const fill = element('div', '');
  fill.style.width = `${total ? Math.min(100, 100 * used / total) : used ? 100 : 0}%`;
  return [element('span', 'quiet', label), element('div', used > total ? 'bar over' : 'bar', fill),
          element('span', '', `${shown(resource, used)} / ${shown(resource, total)}`)];
}

function roomOf(worker) {
  return element('div', 'gauges', ...[['GPU', 'gpu'], ['CPU', 'cpu'], ['Memory', 'memory']].flatMap(([label, name]) => {
    const total = amount(worker.total, name);
    return total ? gauge(label, name, total - amount(worker.free, name), total) : [];
  }));
}

const reportOf = worker => 'reportAgeSeconds' in worker ? `reported ${age(worker.reportAgeSeconds)} ago` : 'no report';

export function workerCard(worker) {
  return element('div', 'card', title(worker.metadata.name, worker.state), roomOf(worker),
    paragraph('quiet', [counted(worker.jobs, 'job'), counted(worker.nodes ?? 0, 'node'), reportOf(worker)].join(' · ')),
    paragraph('problem', worker.reason && `It ${worker.reason}`));
}

export function queueCard(queue) {
  const severalFlavors = new Set(queue.quota.map(row => row.flavor)).size > 1;
  const rows = [...queue.quota].sort((a, b) => isGpu(b.resource) - isGpu(a.resource)).flatMap(row => {
    const name = isGpu(row.resource) ? 'GPU' : {cpu: 'CPU', memory: 'Memory'}[row.resource] ?? row.resource;
    return gauge(severalFlavors ? `${name} ${row.flavor}` : name, row.resource, quantity(row.used), quantity(row.nominal));
  });
  return element('div', 'card', title(`${queue.metadata.namespace}/${queue.metadata.name}`, queue.state),
    element('div', 'gauges', ...rows),
    paragraph('quiet', `${queue.admitted} admitted · ${queue.pending} pending · quota of ${queue.clusterQueue}`),
    paragraph('problem', queue.reason));
}

export function jobRow(job, chosen) {
  const link = element('a', '', jobTitle(job));
  link.href = `#${jobKey(job)}`;
  const message = [job.start?.message, job.message].filter(Boolean).join(' ');
  const cells = [link, job.metadata.namespace, job.queue, stateOf(job.state, job.position ? ` #${job.position}` : ''),
                 amount(job.requests, 'gpu') || '', job.workers.join(', '),
                 age((Date.now() - Date.parse(job.metadata.creationTimestamp)) / 1000), message];
  const row = element('tr', chosen ? 'chosen' : '', ...cells.map(cell => element('td', '', cell)));
  row.lastChild.title = message;
  return row;
}

function partOf(job, part) {
  const gpus = amount(part.requests, 'gpu');
  const facts = [gpus && counted(gpus, 'GPU'), `${shown('cpu', amount(part.requests, 'cpu'))} CPU`,
                 part.pods && counted(part.pods.live, 'live pod'), part.evictions && counted(part.evictions, 'eviction')];
  const problems = (part.problems ?? []).map(
    each => paragraph('problem', `${each.reason} in ${counted(each.count, 'pod')}: ${each.message}`));
  return element('div', 'part', title(part.name ?? job.job.name, part.state),
    paragraph('quiet', facts.filter(Boolean).join(' · ')), ...problems,
    paragraph('', !problems.length && part.message !== job.message && part.message));
}

// A job's parts by the worker that they are on, and for one that waits, what each worker lacks.
export function jobDetail(job) {
  const places = [...new Set(job.parts.map(part => part.worker))];
  const placed = places.map(worker => element('div', 'card', title(worker ?? 'Not on a worker'),
    ...job.parts.filter(part => part.worker === worker).map(part => partOf(job, part))));
  const why = job.parts.find(part => part.why)?.why;
  const obstacles = (why?.workers ?? []).map(worker => element('div', 'card', title(worker.name, worker.state),
    roomOf(worker), paragraph('quiet', reportOf(worker)), paragraph('', worker.reason)));
  return [paragraph('', job.start?.message), paragraph('', job.message),
          ...(why?.quota ?? []).map(lack => paragraph('problem', lack)),
          element('div', 'cards', ...placed, ...obstacles)].filter(Boolean);
}

export function detailHead(name, state, close) {
  const button = element('button', '', 'Close');
  button.onclick = close;
  return element('div', 'toolbar', element('h2', '', name), state && stateOf(state), button);
}
