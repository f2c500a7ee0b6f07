// Joins what has been read with what the reader has chosen to see, which is all in the address.
import {choice, element, paragraph, show} from './dom.js';
import {Feed} from './feed.js';
import {detailHead, jobDetail, jobKey, jobRow, searchText} from './jobs.js';
import {queueTree} from './queues.js';
import {readUsage, usageChart, usageChoices} from './usage.js';
import {legend, workerCard} from './workers.js';

const JOBS_PER_PAGE = 100;
const WORKERS_PER_PAGE = 12;
const USAGE_REST_MS = 15000;
const STATES = ['Running', 'Starting', 'Stopping', 'Pending', 'Held', 'Failed', 'Succeeded'];

const byId = id => document.getElementById(id);
let jobs = [];

// The fields are job, filter, state, page, workers, by and resource. An address of the form #NAMESPACE/NAME is a job.
function readAddress() {
  const text = location.hash.slice(1);
  return Object.fromEntries(new URLSearchParams(text && !text.includes('=') ? `job=${text}` : text));
}

let view = readAddress();

const addressWith = changes =>
  `#${new URLSearchParams(Object.entries({...view, ...changes}).filter(([, each]) => each))}`.replaceAll('%2F', '/');

// One page of the items, with the controls that turn it.
function paged(items, field, size) {
  const last = Math.max(1, Math.ceil(items.length / size));
  const number = Math.min(last, Math.max(1, parseInt(view[field], 10) || 1));
  const first = (number - 1) * size;
  const page = items.slice(first, first + size);
  const turn = (label, to) =>
    choice(label, {[field]: to > 1 ? to : ''}, {'aria-disabled': (to < 1 || to > last) && 'true'});
  const range = element('span', 'range', `${first + 1}–${first + page.length} of ${items.length}`);
  return {page, controls: last > 1 ? [range, turn('Previous', number - 1), turn('Next', number + 1)] : []};
}

function stateChoice(state) {
  const count = jobs.filter(job => !state || job.state === state).length;
  const pressed = (view.state ?? '') === state;
  return (count > 0 || pressed) &&
    choice(`${state || 'All'} ${count}`, {state, page: ''}, {'data-key': state, 'aria-pressed': String(pressed)});
}

function showJobs() {
  const words = (view.filter ?? '').toLowerCase().split(/\s+/);
  const matches = jobs.filter(
    job => (!view.state || job.state === view.state) && words.every(word => job.text.includes(word)));
  const {page, controls} = paged(matches, 'page', JOBS_PER_PAGE);
  const focused = document.activeElement;
  show(byId('states'), ['', ...STATES].map(stateChoice));
  show(byId('jobs'), page.map(job => jobRow(job, addressWith({job: jobKey(job)}), jobKey(job) === view.job)));
  show(byId('jobs-pager'), page.length ? controls : [element('span', 'range', 'No jobs')]);
  if (!focused.isConnected) {
    byId('jobs-title').focus({preventScroll: true});
  }
}

async function loadJobs(signal) {
  const {items} = await Feed.read('jobs', signal);
  const order = (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
    (a.position ?? Number.MAX_SAFE_INTEGER) - (b.position ?? Number.MAX_SAFE_INTEGER);
  jobs = items.sort(order).map(job => ({...job, text: searchText(job)}));
  showJobs();
}

async function loadWorkers(signal) {
  const workers = await Feed.read('workers', signal, true);
  const {page, controls} = paged(workers?.items ?? [], 'workers', WORKERS_PER_PAGE);
  const maps = [];
  for (const worker of page) {
    maps.push((await Feed.read(`nodes?name=${worker.metadata.name}`, signal, true))?.racks);
  }
  show(byId('workers'), page.length ? page.map((worker, index) => workerCard(worker, maps[index]))
    : [paragraph('quiet', workers ? 'No workers.' : 'You may not list workers.')]);
  show(byId('legend'), maps.some(racks => racks?.length) ? legend() : []);
  show(byId('workers-pager'), controls);
}

async function loadQueues(signal) {
  const [queues, quotas] = await Promise.all([Feed.read('queues', signal), Feed.read('quotas', signal, true)]);
  show(byId('queues'), [queueTree(queues.items, quotas?.items ?? [])]);
}

async function loadUsage(signal) {
  try {
    const usage = await readUsage(view, path => Feed.read(path, signal));
    show(byId('usage-choices'), usageChoices(view));
    show(byId('usage'), usageChart(usage, view));
  } catch (error) {
    if (!error.status || [502, 503].includes(error.status)) {
      throw error;
    }
    show(byId('usage'), [paragraph('quiet', `Usage cannot be read: ${error.message}`)]);
  }
}

async function loadDetail(signal) {
  if (!view.job) {
    return;
  }
  const [namespace, name = ''] = view.job.split('/');
  try {
    show(byId('detail'), jobDetail(await Feed.read(`job?${new URLSearchParams({namespace, name})}`, signal)));
  } catch (error) {
    if (![403, 404].includes(error.status)) {
      throw error;
    }
    show(byId('detail'), [detailHead(view.job), paragraph('problem', error.message)]);
  }
}

function showFreshness() {
  const {fault, asOf} = feed;
  const liveness = fault ? 'Out of date' : asOf ? 'Live' : 'Loading…';
  byId('top').className = fault ? 'bad' : '';
  // Only a change of this is read aloud.
  if (byId('liveness').textContent !== liveness) {
    byId('liveness').textContent = liveness;
  }
  byId('as-of').textContent = `${asOf ? `, as of ${asOf.toLocaleTimeString()}` : ''}${fault ? `: ${fault}` : ''}`;
}

const feed = new Feed(signal => Feed.read('pulse', signal), showFreshness);
const [reloadWorkers, reloadDetail] = [loadWorkers, loadDetail, loadQueues, loadJobs].map(load => feed.follow(load));
const reloadUsage = feed.follow(loadUsage, USAGE_REST_MS);

// The focus goes to the job that is opened, and back to its row.
function showChosen(before) {
  byId('detail').hidden = !view.job;
  if (view.job) {
    show(byId('detail'), [detailHead(view.job), paragraph('quiet', 'Loading…')]);
    reloadDetail();
    byId('detail').focus({preventScroll: true});
    byId('detail').scrollIntoView({block: 'start'});
  } else if (before) {
    (document.querySelector(`a[data-job="${CSS.escape(before)}"]`) ?? byId('jobs-title')).focus();
  }
}

function followAddress(before = view) {
  view = readAddress();
  byId('search').value = view.filter ?? '';
  showJobs();
  if (view.job !== before.job) {
    showChosen(before.job);
  }
  if (view.workers !== before.workers) {
    reloadWorkers();
  }
  if (view.by !== before.by || view.resource !== before.resource) {
    reloadUsage();
  }
}

// Setting location.hash to nothing would scroll to the top.
function go(changes, method = 'pushState') {
  history[method](null, '', addressWith(changes));
  followAddress();
}

document.onclick = event => {
  const {changes, job} = event.target.dataset;
  if (changes && event.target.ariaDisabled !== 'true') {
    go(JSON.parse(changes));
  } else if (job && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    go({job});
    byId('detail').focus();
  }
};
document.onkeydown = event => {
  if (event.key === 'Escape' && view.job && event.target !== byId('search')) {
    go({job: ''});
  }
};
byId('search').oninput = () => go({filter: byId('search').value, page: ''}, 'replaceState');
byId('skip').onclick = () => byId('jobs-title').focus();
window.onhashchange = () => followAddress();
followAddress({...view, job: undefined});
