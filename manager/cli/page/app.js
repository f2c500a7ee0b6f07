// Keeps the page current, and holds what the reader has chosen to see.
import {detailHead, element, jobDetail, jobKey, jobRow, jobTitle, queueCard, workerCard} from './parts.js';

const PAGE_ROWS = 100;
const REFRESH_MS = 2000;
const STATES = ['Running', 'Starting', 'Stopping', 'Pending', 'Held', 'Failed', 'Succeeded'];

const byId = id => document.getElementById(id);
const view = {jobs: [], state: null, page: 0};
const chosenKey = () => location.hash.slice(1);

async function read(path) {
  const response = await fetch(`api/${path}`);
  if (!response.ok) {
    throw Object.assign(new Error(await response.text()), {status: response.status});
  }
  return response.json();
}

// Leaves what has not changed alone, so that a selection or the keyboard's focus survives a refresh.
function show(container, nodes) {
  nodes.forEach((node, index) => {
    const old = container.children[index];
    if (!old) {
      container.append(node);
    } else if (!old.isEqualNode(node)) {
      old.replaceWith(node);
    }
  });
  while (container.children.length > nodes.length) {
    container.lastElementChild.remove();
  }
}

function stateButton(state) {
  const count = view.jobs.filter(job => !state || job.state === state).length;
  const button = element('button', '', `${state ?? 'All'} ${count}`);
  button.setAttribute('aria-pressed', view.state === state);
  button.onclick = () => showJobs({state, page: 0});
  return count || view.state === state ? [button] : [];
}

function showJobs(changes) {
  Object.assign(view, changes);
  const words = byId('search').value.toLowerCase().split(/\s+/);
  const matches = view.jobs.filter(job => {
    const text = [jobTitle(job), job.metadata.namespace, job.queue, ...job.workers, job.message].join(' ').toLowerCase();
    return (!view.state || job.state === view.state) && words.every(word => text.includes(word));
  });
  view.page = Math.max(0, Math.min(view.page, Math.ceil(matches.length / PAGE_ROWS) - 1));
  const first = view.page * PAGE_ROWS;
  const page = matches.slice(first, first + PAGE_ROWS);
  show(byId('states'), [null, ...STATES].flatMap(stateButton));
  show(byId('jobs'), page.map(job => jobRow(job, jobKey(job) === chosenKey())));
  byId('range').textContent = page.length ? `${first + 1}–${first + page.length} of ${matches.length}` : 'No jobs';
  byId('previous').disabled = view.page === 0;
  byId('next').disabled = first + PAGE_ROWS >= matches.length;
}

async function refreshJobs() {
  const {items} = await read('jobs');
  const order = (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
    (a.position ?? Number.MAX_SAFE_INTEGER) - (b.position ?? Number.MAX_SAFE_INTEGER);
  showJobs({jobs: items.sort(order)});
}

async function refreshCards(name, card) {
  try {
    const {items} = await read(name);
    show(byId(name), items.length ? items.map(card) : [element('p', 'quiet', `No ${name}.`)]);
  } catch (error) {
    if (error.status !== 403) {
      throw error;
    }
    show(byId(name), [element('p', 'quiet', `You may not list ${name}.`)]);
  }
}

async function refreshDetail() {
  const key = chosenKey();
  const [namespace, name] = key.split('/');
  const close = () => { location.hash = ''; };
  const nodes = !key ? [] : await read(`job?${new URLSearchParams({namespace, name})}`).then(
    job => [detailHead(jobTitle(job), job.state, close), ...jobDetail(job)],
    error => [detailHead(key, null, close), element('p', 'problem', error.message)]);
  if (key === chosenKey()) {
    byId('detail').hidden = !key;
    show(byId('detail'), nodes);
  }
}

// The longer the manager takes to answer, the less often it is asked.
async function refresh() {
  const began = performance.now();
  if (!document.hidden) {
    const results = await Promise.allSettled(
      [refreshCards('workers', workerCard), refreshCards('queues', queueCard), refreshJobs(), refreshDetail()]);
    const failure = results.find(result => result.status === 'rejected');
    byId('freshness').className = failure ? 'bad' : '';
    byId('freshness').textContent = failure ? `Out of date: ${failure.reason.message}`
                                            : `Live, as of ${new Date().toLocaleTimeString()}`;
  }
  setTimeout(refresh, Math.max(REFRESH_MS, 5 * (performance.now() - began)));
}

byId('search').oninput = () => showJobs({page: 0});
byId('previous').onclick = () => showJobs({page: view.page - 1});
byId('next').onclick = () => showJobs({page: view.page + 1});
window.onhashchange = async () => {
  showJobs({});
  await refreshDetail();
  byId('detail').scrollIntoView({block: 'nearest'});
};
refresh();
