// A job as a row, and in detail. Its reasons are the read API's own words, which `kubectl davit why` prints too.
import {bar, counted, duration, isGpu, listed, quantity} from './amounts.js';
import {choice, element, paragraph, stateOf, table, title} from './dom.js';
import {obstacleCard} from './workers.js';

export const jobTitle = job => `${job.job.kind.toLowerCase()}/${job.job.name}`;
export const jobKey = job => `${job.metadata.namespace}/${job.metadata.name}`;

const progressOf = job => job.progress ? `${job.progress.succeeded} of ${job.progress.total}` : '';
const secondsBetween = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;
const timeOf = time =>
  time && new Date(time).toLocaleString([], {month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit'});

// All that the filter looks through.
export function searchText(job) {
  const past = job.parts.flatMap(part => part.attempts ?? [part]).flatMap(attempt =>
    [attempt.outcome, attempt.worker, ...(attempt.failedPods ?? []).flatMap(pod => [pod.reason, pod.node, pod.pod])]);
  return [jobTitle(job), job.metadata.namespace, job.queue, job.submitter, ...job.workers, job.headline, job.message,
          ...past].join(' ').toLowerCase();
}

function gpusOf({requests = {}}) {
  const names = Object.keys(requests).filter(isGpu);
  return names.join() === 'nvidia.com/gpu' ? String(quantity(requests[names[0]])) : listed(requests, isGpu);
}

export function jobRow(job, address, chosen) {
  const reason = [job.headline, job.start?.message].filter(Boolean).join('. ');
  const cells = {
    Job: element('a', {href: address, 'data-job': jobKey(job)}, jobTitle(job)),
    Namespace: job.metadata.namespace,
    Queue: job.queue,
    State: stateOf(job.state, job.position ? ` #${job.position}` : ''),
    GPUs: gpusOf(job),
    Workers: job.workers.join(', '),
    Age: duration(secondsBetween(job.metadata.creationTimestamp)),
    Progress: progressOf(job),
    Reason: reason,
  };
  return element('tr', {class: chosen && 'chosen', 'data-key': jobKey(job)}, ...Object.entries(cells).map(
    ([label, cell]) => element('td', {'data-label': label, title: label === 'Reason' && reason}, cell)));
}

const failureTable = (pods = []) => pods.length > 0 &&
  table(['Failed pod', 'Node', 'Container', 'When', 'Exit code', 'Reason'],
    pods.map(pod => [pod.pod, pod.node, pod.container, timeOf(pod.at), pod.exitCode, pod.reason]));

function attemptItem(job, part, attempt) {
  const succeeded = attempt.attempt > (part.evictions ?? 0) ? job.progress?.succeeded : attempt.succeeded ?? 0;
  const facts = [attempt.worker && `on ${attempt.worker}`, timeOf(attempt.placed),
                 attempt.placed && `for ${duration(secondsBetween(attempt.placed, attempt.ended))}`,
                 job.progress && !part.name && `${succeeded} of ${job.progress.total} done`];
  const failed = attempt.failedPods ?? [];
  const name = attempt.through ? `Attempts ${attempt.attempt}–${attempt.through}` : `Attempt ${attempt.attempt}`;
  return element('li', {class: attempt.reason ?? 'Running', 'data-key': attempt.attempt},
    element('strong', '', name), ' ', element('span', 'quiet', facts.filter(Boolean).join(' · ')),
    paragraph('', attempt.outcome),
    failureTable(failed),
    paragraph('quiet', attempt.failedPodCount && `and ${attempt.failedPodCount - failed.length} more`));
}

function partOf(job, part) {
  const facts = [listed(part.requests), part.pods && counted(part.pods.live, 'live pod')];
  const problems = (part.problems ?? []).map(
    each => paragraph('problem', `${each.reason} (${each.count}, such as ${each.pod}): ${each.message}`));
  return element('div', {class: 'part', 'data-key': part.name}, part.name && title(part.name, part.state),
    paragraph('quiet', facts.filter(Boolean).join(' · ')),
    paragraph('', part.headline !== job.headline && part.headline),
    ...(part.reasons ?? []).map(reason => paragraph('reason', reason)), ...problems, failureTable(part.failedPods),
    part.attempts?.length > 0 && element('ol', 'timeline', ...part.attempts.map(each => attemptItem(job, part, each))));
}

export const detailHead = (name, state) => element('div', 'toolbar', element('h2', '', name), state && stateOf(state),
  choice('Close', {job: ''}, {'aria-keyshortcuts': 'Escape'}));

// A job's parts by the worker that they are on, and for one that waits, what each worker lacks.
export function jobDetail(job) {
  const places = [...new Set(job.parts.map(part => part.worker))];
  const placed = job.parts.some(part => part.name)
    ? element('div', 'cards wide', ...places.map(worker => element('div', {class: 'card', 'data-key': worker},
      title(worker ?? 'Not on a worker'), ...job.parts.filter(part => part.worker === worker).map(
        part => partOf(job, part)))))
    : element('div', 'whole', ...job.parts.map(part => partOf(job, part)));
  const obstacles = job.parts.find(part => part.why?.workers)?.why.workers ?? [];
  const facts = [`Namespace ${job.metadata.namespace}`, `queue ${job.queue}`,
                 job.position && `position ${job.position}`, `priority ${job.priority}`,
                 job.submitter && `submitted by ${job.submitter}`];
  return [detailHead(jobTitle(job), job.state), paragraph('headline', job.headline),
          paragraph('quiet', facts.filter(Boolean).join(' · ')),
          job.progress && element('div', 'progress', bar({used: job.progress.succeeded}, job.progress.total),
            `${progressOf(job)} done`),
          placed, obstacles.length > 0 && element('div', 'cards', ...obstacles.map(obstacleCard))];
}
