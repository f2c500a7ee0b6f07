// A worker's room, and the map of its GPUs.
import {bar, counted, duration, gauge, gpusFirst, isGpu, quantity, shown} from './amounts.js';
import {element, paragraph, title} from './dom.js';

const USES = {used: 'used', held: 'held', setAside: 'set aside', free: 'free'};
const MOST_SQUARES = 16;

// What is held counts as free, as in `kubectl davit clusters`, but is marked.
function roomOf(worker, racks = []) {
  const names = Object.keys(worker.total ?? {}).filter(name => isGpu(name) || /^(cpu|memory|hugepages-.*)$/.test(name));
  return element('div', 'gauges', ...names.sort(gpusFirst).flatMap(name => {
    const [total, free] = [quantity(worker.total[name]), quantity(worker.free[name])];
    const held = names.filter(isGpu).join() === name ? racks.reduce((sum, rack) => sum + rack.held, 0) : 0;
    return gauge(name, {used: total - free, held}, total,
      `${shown(name, free)} of ${shown(name, total)} free${held ? `, ${held} held` : ''}`);
  }));
}

const reportOf = worker =>
  'reportAgeSeconds' in worker ? `reported ${duration(worker.reportAgeSeconds)} ago` : 'no report';
const totalOf = gpus => Object.keys(USES).reduce((sum, use) => sum + gpus[use], 0);
const inWords = gpus => Object.keys(USES).filter(use => gpus[use]).map(use => `${gpus[use]} ${USES[use]}`).join(', ');

// One node with a square for each GPU, or several that are alike. A bar stands in for too many squares.
function nodeOf(group) {
  const each = Object.fromEntries(Object.keys(USES).map(use => [use, group[use] / (group.mixed ? 1 : group.count)]));
  const name = group.name ?? `${counted(group.count, 'node')}, ${group.mixed ? 'in all' : 'each'}`;
  const label = `${name}: ${inWords(each)}`;
  const drawn = group.mixed || totalOf(each) > MOST_SQUARES ? bar(each, 0) : element('span', 'squares',
    ...Object.keys(USES).flatMap(use => Array.from({length: each[use]}, () => element('i', use))));
  return element('span', {class: 'node', role: 'img', title: label, 'aria-label': label}, drawn,
    group.count > 1 && `×${group.count}`);
}

function rackOf(rack) {
  const name = (rack.name || 'no rack') + (rack.furtherRacks ? ` and ${counted(rack.furtherRacks, 'more rack')}` : '');
  return element('div', {class: 'rack', 'data-key': rack.name},
    element('div', 'title', element('span', '', name),
      element('span', 'quiet', inWords(rack))),
    element('div', 'nodes', ...rack.nodes.map(nodeOf)));
}

export const legend = () => Object.entries(USES).map(([use, words]) => element('span', '', element('i', use), words));

// `racks` are absent for a user who may not read them.
export function workerCard(worker, racks) {
  const name = worker.metadata.name;
  return element('div', {class: 'card', 'data-key': name}, title(name, worker.state), roomOf(worker, racks),
    racks?.length > 0 && element('div', 'map', ...racks.map(rackOf)),
    paragraph('quiet', [counted(worker.jobs, 'job'), counted(worker.nodes ?? 0, 'node'), reportOf(worker)].join(' · ')),
    paragraph('problem', worker.reason && `It ${worker.reason}`),
    ...(worker.failingNodes ?? []).map(sentence => paragraph('problem', sentence)));
}

// A worker as a waiting job sees it.
export const obstacleCard = worker => element('div', {class: 'card', 'data-key': worker.name},
  title(worker.name, worker.state), roomOf(worker), paragraph('quiet', reportOf(worker)), paragraph('', worker.reason));
